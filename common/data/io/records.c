#include "common/data/io/records.h"

bool records_add(struct records *records, struct record record, const char *text,
                 struct error *error)
{
    if (records->text.count + record.length > RECORDS_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE,
                    "the lines of one window or batch take more than %d GiB; lower "
                    "--shuffle-window or --batch-size",
                    RECORDS_BYTES_MAX >> 30);
    }
    record.offset = (uint32_t)records->text.count;
    TRY(ARRAY_APPEND(&records->text, text, record.length, error));
    return ARRAY_PUSH(&records->list, record, error);
}

void records_clear(struct records *records)
{
    records->text.count = 0;
    records->list.count = 0;
}

void records_close(struct records *records)
{
    free(records->text.items);
    free(records->list.items);
    *records = (struct records){0};
}
