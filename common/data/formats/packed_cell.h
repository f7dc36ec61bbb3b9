/* Cells with types, laid end to end: a byte for the kind, four for the length, and the bytes. A
 * list's bytes are its items in the same form. They stay in one process, so they are trusted. */
#pragma once

#include "common/data/formats/cell.h"

enum {
    PACKED_CELL_HEAD_BYTES = 1 + sizeof(uint32_t),
    PACKED_ROW_BYTES_MAX = 4 << 20,
};

/* Where a cell keeps a value that its source does not hold as text. */
struct value_buffer {
    char bytes[96];
};

/* A whole number becomes text, as it would be in a table. NaN is a missing value. */
struct cell cell_of_real(double number, struct value_buffer *buffer);
struct cell cell_of_integer(int64_t number, struct value_buffer *buffer);

/* The same for the shortest decimal that reads back as the float, which is what a table holds. */
struct cell cell_of_float(float number, struct value_buffer *buffer);

/* Of a 16-bit float, whose value is taken exactly. */
struct cell cell_of_half(uint16_t bits, struct value_buffer *buffer);

static inline struct cell cell_of_text(struct span text)
{
    return (struct cell){span_trim(text), .decimal = '.'};
}

bool packed_cell_add(struct chars *packed, struct cell cell, struct error *error);

/* Adds an item to a list, unless it is empty text. */
bool packed_list_add(struct chars *packed, struct cell item, struct error *error);

/* Makes a list of the items that were added after an empty cell at `start`. */
void packed_list_end(struct chars *packed, size_t start);

/* Takes a cell off *rest, which is not empty. */
static inline struct cell packed_cell_next(struct span *rest, const struct strings *missing)
{
    uint32_t length;
    memcpy(&length, rest->bytes + 1, sizeof length);
    struct cell cell = {{rest->bytes + PACKED_CELL_HEAD_BYTES, length},
                        .decimal = '.',
                        .kind = (uint8_t)rest->bytes[0],
                        .missing = missing};
    *rest = (struct span){cell.text.bytes + length, rest->length - PACKED_CELL_HEAD_BYTES - length};
    return cell;
}
