#include "common/data/formats/packed_row.h"

bool packed_row_parse(struct span row, const struct dialect *dialect, struct example *example,
                      struct error *error)
{
    const struct feature_schema *features = dialect->features;
    while (row.length > 0) {
        struct cell cell;
        size_t column = packed_row_next(&row, features, &cell);
        if (example_latest_cell(example, column)->count > 0) {
            return FAIL(error, STATUS_INVALID, "it has two columns called %s",
                        features->columns.items[column].name);
        }
        TRY(example_note_cell(example, column, cell, error));
    }
    for (size_t i = 0; !dialect->notes_cells && i < dialect->cells.count; i++) {
        const struct column *column = dialect->cells.items[i];
        if (!dialect_reads_role(dialect, column)) {
            continue;
        }
        const struct noted_cell *noted =
            example_latest_cell(example, (size_t)(column - features->columns.items));
        if (!example_add_cell(example, features, column, 0, noted->cell, error)) {
            return FAIL_WITHIN(error, "column %s", column->name);
        }
    }
    return true;
}
