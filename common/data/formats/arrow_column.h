/* The values of an Arrow array as cells. A value becomes what a CSV file of the same table would
 * hold, so that both give one model. Any thread may call. */
#pragma once

#include "common/data/formats/packed_cell.h"
#include "common/data/io/arrow_abi.h"

enum {
    ARROW_VIEW_BYTES = 16,
    ARROW_VIEW_INLINE_MAX = 12,
};

enum arrow_kind {
    ARROW_NULL,
    ARROW_BOOLEAN,
    ARROW_SIGNED,
    ARROW_UNSIGNED,
    ARROW_REAL,
    ARROW_TEXT, /* or bytes */
    ARROW_TEXT_VIEW,
    ARROW_FIXED_BYTES,
    ARROW_DECIMAL,
    ARROW_DATE,
    ARROW_TIME,
    ARROW_TIMESTAMP,
};

struct arrow_type {
    enum arrow_kind kind;
    int width; /* in bytes, of a value or of an offset into the text */
    int scale; /* a decimal's or a time's digits after the point */
    bool has_zone;
    int index_width; /* in bytes, if the values are in a dictionary; or 0 */
    bool has_signed_indexes;
};

struct arrow_column {
    struct arrow_type value; /* or of a list's items */
    bool is_list;
    int offset_width; /* in bytes; 0 if all lists have one length */
    int64_t list_length;
};

/* Fails, saying what the column holds, if that cannot be a feature. */
bool arrow_column_init(struct arrow_column *column, const struct ArrowSchema *schema,
                       struct error *error);

static inline bool arrow_is_valid(const struct ArrowArray *array, int64_t i)
{
    const uint8_t *validity = array->null_count != 0 ? array->buffers[0] : NULL;
    return !validity || (validity[(array->offset + i) >> 3] >> ((array->offset + i) & 7) & 1);
}

/* The i-th of the signed integers in the array's first buffer of values. */
static inline int64_t arrow_integer(const struct ArrowArray *array, int width, int64_t i)
{
    const void *values = array->buffers[1];
    i += array->offset;
    switch (width) {
    case 1:
        return ((const int8_t *)values)[i];
    case 2:
        return ((const int16_t *)values)[i];
    case 4:
        return ((const int32_t *)values)[i];
    default:
        return ((const int64_t *)values)[i];
    }
}

/* Of one of the array's views. Short text lies in the view itself, after its length. */
static inline struct span arrow_view_text(const struct ArrowArray *array, const char *view)
{
    struct {
        int32_t length, prefix, buffer, offset;
    } parts;
    memcpy(&parts, view, sizeof parts);
    return (struct span){parts.length <= ARROW_VIEW_INLINE_MAX
                             ? view + sizeof parts.length
                             : (const char *)array->buffers[2 + parts.buffer] + parts.offset,
                         (size_t)parts.length};
}

/* The cell may point into the array or into `buffer`. */
bool arrow_value(const struct arrow_type *type, const struct ArrowArray *array, int64_t i,
                 struct value_buffer *buffer, struct cell *cell, struct error *error);

/* Appends row i as a packed cell. */
bool arrow_column_pack(const struct arrow_column *column, const struct ArrowArray *array, int64_t i,
                       struct chars *packed, struct error *error);
