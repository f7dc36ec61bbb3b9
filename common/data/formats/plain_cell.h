/* Most cells of most tables are plain: ASCII letters, digits and a few marks, with or without
 * quotes around them. Those are found 16 bytes at a time, and need no trimming or unescaping. */
#pragma once

#include "common/data/formats/cell.h"
#include "common/simd/plain_text.h"

/* With other separators, every cell is left to cells_next(). */
static inline bool has_plain_cells(struct punctuation punctuation)
{
    char separator = punctuation.separator;
    return separator == ',' || separator == '\t' || separator == ';' || separator == '|';
}

/* Whether cell_to_category() is sure to give the text as it is. */
static inline bool plain_is_spelt(struct plain_text cell, char decimal)
{
    TRY(!(cell_may_be_missing_word(cell.text) && cell_is_usual_missing(cell.text)));
    /* "260.0" is 260, and so may "1.260" be 1260. */
    return !cell.has_point || (cell.text.bytes[cell.text.length - 1] != '0' && decimal != ',');
}

/* As cells_next(), if the next cell is plain; otherwise it fails, and leaves *rest, which is the
 * end of `line`. */
static inline bool plain_cell_next(struct span line, struct span *rest,
                                   struct punctuation punctuation, struct plain_text *cell)
{
    char separator = punctuation.separator;
    TRY(rest->bytes);
    size_t at = line.length - rest->length;
    bool quoted = at < line.length && line.bytes[at] == '"' && punctuation.quoting != QUOTING_NONE;
    *cell = plain_run(line, at + quoted, separator);
    size_t end = at + quoted + cell->text.length;
    TRY(!quoted || (end < line.length && line.bytes[end++] == '"'));
    if (end == line.length) {
        *rest = (struct span){0};
        return true;
    }
    TRY(line.bytes[end] == separator);
    *rest = (struct span){line.bytes + end + 1, line.length - end - 1};
    return true;
}
