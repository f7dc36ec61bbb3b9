/* An example from a source with types, as a record that can be shuffled like a line of text. For
 * each value it has two bytes for the column's position in the feature schema, and a packed cell.
 */
#pragma once

#include "common/data/formats/dialect.h"
#include "common/data/formats/packed_cell.h"

/* The column's cell is to follow. */
static inline bool packed_row_add_column(struct chars *packed,
                                         const struct feature_schema *features,
                                         const struct column *column, struct error *error)
{
    uint16_t position = (uint16_t)(column - features->columns.items);
    return ARRAY_APPEND(packed, &position, sizeof position, error);
}

/* Takes a column and its cell off *rest, which is not empty. */
static inline size_t packed_row_next(struct span *rest, const struct feature_schema *features,
                                     struct cell *cell)
{
    uint16_t position;
    memcpy(&position, rest->bytes, sizeof position);
    *rest = (struct span){rest->bytes + sizeof position, rest->length - sizeof position};
    *cell = packed_cell_next(rest, feature_schema_missing(features));
    return position;
}

/* As a format's `parse`. Each of dialect->cells that the row lacks is missing. */
bool packed_row_parse(struct span row, const struct dialect *dialect, struct example *example,
                      struct error *error);
