/* A list of unparsed examples, each with where it came from. A zeroed one is empty. */
#pragma once

#include "common/base/array.h"
#include "common/base/text.h"

enum {
    RECORDS_BYTES_MAX = 1 << 30
};

struct dialect;

struct record {
    uint32_t offset; /* in the list's text */
    uint32_t length;
    uint64_t line;
    const struct dialect *dialect;
};

struct records {
    struct chars text;
    struct ARRAY_OF(struct record) list;
};

/* Copies `text`, whose length and origin `record` gives. */
bool records_add(struct records *records, struct record record, const char *text,
                 struct error *error);
void records_clear(struct records *records);
void records_close(struct records *records);

static inline struct span records_text(const struct records *records, const struct record *record)
{
    return (struct span){records->text.items + record->offset, record->length};
}
