#include "common/data/formats/list_cell.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "common/data/formats/list_literal.h"
#include "common/data/formats/packed_cell.h"
#include "common/data/formats/plain_cell.h"

static bool unpack_items(struct cell list, struct cells *items, struct error *error)
{
    items->count = 0;
    while (list.text.length > 0) {
        TRY(ARRAY_PUSH(items, packed_cell_next(&list.text, list.missing), error));
    }
    return true;
}

/* Of a cell that is not text. */
static bool split_typed(struct cell cell, struct cells *items, struct error *error)
{
    items->count = 0;
    return cell.kind == CELL_LIST ? unpack_items(cell, items, error)
                                  : cell_is_missing(cell) || ARRAY_PUSH(items, cell, error);
}

static bool split_at(struct cell cell, const char *separator, struct cells *items,
                     struct error *error)
{
    struct span text = cell.text;
    size_t gap = strlen(separator);
    items->count = 0;
    if (cell_is_missing(cell)) {
        return true;
    }
    TRY(ARRAY_RESERVE(items, text.length / 2 + 1, error));
    struct cell *item = items->items;
    for (size_t at = 0, end; at < text.length; at = end + gap) {
        struct plain_text plain = plain_run(text, at, *separator);
        end = at + plain.text.length;
        *item = (struct cell){plain.text, .escape = cell.escape, .decimal = cell.decimal,
                              .missing = cell.missing};
        if (end == text.length || (gap == 1 && text.bytes[end] == *separator)) {
            item->is_spelt = !cell.missing && plain_is_spelt(plain, cell.decimal);
        } else {
            const char *found =
                gap ? memmem(text.bytes + end, text.length - end, separator, gap) : NULL;
            end = found ? (size_t)(found - text.bytes) : text.length;
            item->text = span_trim((struct span){text.bytes + at, end - at});
        }
        item += item->text.length > 0;
    }
    items->count = (size_t)(item - items->items);
    return true;
}

bool cell_split_ids(struct cell cell, const char *separator, bool reads_literals,
                    struct cells *items, struct error *error)
{
    if (cell.kind != CELL_TEXT) {
        return split_typed(cell, items, error);
    }
    bool is_literal = false;
    TRY(!reads_literals || list_literal_split(cell, separator, items, &is_literal, error));
    if (!is_literal && !*separator && !cell_is_missing(cell) &&
        !span_to_double(cell.text, &(double){0})) {
        return FAIL(error, STATUS_INVALID,
                    "%s is not a list in brackets, so it needs a separator; give --multi-separator",
                    span_quote(cell.text).text);
    }
    return is_literal || split_at(cell, separator, items, error);
}

/* Nobody groups the thousands of a number within a list, so any mark is the decimal one. */
static char decimal_in(struct span number)
{
    return memchr(number.bytes, ',', number.length) ? ',' : '.';
}

static struct span without_brackets(struct span text)
{
    for (const char *pair = "[](){}"; text.length >= 2 && *pair; pair += 2) {
        if (text.bytes[0] == pair[0] && text.bytes[text.length - 1] == pair[1]) {
            return span_trim((struct span){text.bytes + 1, text.length - 2});
        }
    }
    return text;
}

bool cell_split_numbers(struct cell cell, const char *separator, struct cells *items,
                        struct error *error)
{
    if (cell.kind != CELL_TEXT) {
        return split_typed(cell, items, error);
    }
    bool is_literal = false;
    TRY(list_literal_split(cell, separator, items, &is_literal, error));
    if (is_literal) {
        return true;
    }
    struct span text = cell.text = without_brackets(cell.text);
    if (*separator || cell_is_missing(cell)) {
        TRY(split_at(cell, separator, items, error));
        for (size_t i = 0; i < items->count; i++) {
            items->items[i].decimal = decimal_in(items->items[i].text);
        }
        return true;
    }
    items->count = 0;
    for (size_t at = 0, end = 0; at < text.length; at = ++end) {
        while (end < text.length && text.bytes[end] != ',' &&
               !isspace((unsigned char)text.bytes[end])) {
            end++;
        }
        struct cell item = {{text.bytes + at, end - at}, .decimal = '.', .missing = cell.missing};
        TRY(end == at || ARRAY_PUSH(items, item, error));
    }
    return true;
}

bool cell_take_weight(struct cell *item, float *weight, struct error *error)
{
    struct span text = item->text;
    const char *colon =
        text.length > 0 && item->kind == CELL_TEXT ? memrchr(text.bytes, ':', text.length) : NULL;
    *weight = 1;
    if (!colon) {
        return true;
    }
    size_t length = (size_t)(colon - text.bytes);
    struct span digits = span_trim((struct span){colon + 1, text.length - length - 1});
    double number;
    if (!cell_to_number((struct cell){digits, .decimal = decimal_in(digits)}, &number, error) ||
        isnan(number)) {
        return FAIL(error, STATUS_INVALID, "%s is not ID:WEIGHT", span_quote(text).text);
    }
    *weight = (float)number;
    item->text = span_trim((struct span){text.bytes, length});
    item->is_spelt = false;
    return true;
}
