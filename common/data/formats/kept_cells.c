#include "common/data/formats/kept_cells.h"

#include "common/data/formats/format.h"
#include "common/data/formats/packed_cell.h"

static bool append_value(struct cell cell, struct chars *text, struct error *error)
{
    static const char SPECIAL[] = "\t\n\r\\";
    struct real_text digits;
    TRY(cell_make_text(&cell, &digits, error));
    for (size_t i = 0; i < cell.text.length; i++) {
        i += cell.escape && cell.text.bytes[i] == cell.escape && i + 1 < cell.text.length;
        const char *special = memchr(SPECIAL, cell.text.bytes[i], sizeof SPECIAL);
        TRY(!special || ARRAY_PUSH(text, '\\', error));
        TRY(ARRAY_PUSH(text, (char)(special ? "tnr\\0"[special - SPECIAL] : cell.text.bytes[i]),
                       error));
    }
    return true;
}

static bool append_cell(struct cell cell, struct chars *text, struct error *error)
{
    if (cell.kind != CELL_LIST) {
        return append_value(cell, text, error);
    }
    TRY(ARRAY_PUSH(text, '[', error));
    while (cell.text.length > 0) {
        TRY(append_value(packed_cell_next(&cell.text, NULL), text, error));
        TRY(cell.text.length == 0 || ARRAY_APPEND(text, ", ", 2, error));
    }
    return ARRAY_PUSH(text, ']', error);
}

/* One of Paddle's slots may have several values, which are noted last first. */
static bool append_column(struct example *example, size_t column, struct chars *text,
                          struct error *error)
{
    const struct noted_cell *noted = example_latest_cell(example, column);
    struct cells *values = &example->items;
    TRY(ARRAY_RESIZE(values, noted->count, error));
    for (; noted->count > 0; noted = &example->cells.items[noted->previous]) {
        values->items[noted->count - 1] = noted->cell;
    }
    for (size_t i = 0; i < values->count; i++) {
        TRY(i == 0 || ARRAY_PUSH(text, ' ', error));
        TRY(append_cell(values->items[i], text, error));
    }
    return ARRAY_PUSH(text, '\t', error);
}

bool kept_cells_append(struct span line, const struct dialect *dialect, struct example *scratch,
                       struct chars *text, struct error *error)
{
    TRY(format_note_cells(line, dialect, scratch, error) || error->status != STATUS_FAILED);
    const struct indexes *kept = &dialect->features->kept;
    for (size_t i = 0; i < kept->count; i++) {
        TRY(append_column(scratch, kept->items[i], text, error));
    }
    return ARRAY_PUSH(text, '\n', error);
}
