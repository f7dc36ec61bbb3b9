/* The elements of a request's tensor, as cells. Any thread may call. */
#pragma once

#include "common/data/formats/packed_cell.h"
#include "serving/server/inference.h"

/* Whether it has one or two dimensions, and contents of just that many elements. The rest of this
 * file relies on that. */
bool tensor_check(const struct input_tensor *tensor, struct error *error);

static inline size_t tensor_length(const struct input_tensor *tensor)
{
    return (size_t)tensor->shape[0];
}

static inline size_t tensor_width(const struct input_tensor *tensor)
{
    return tensor->dimensions == 1 ? 1 : (size_t)tensor->shape[1];
}

/* These take the element at *next, and move that on. */
static inline struct span tensor_next_text(const char **next)
{
    uint32_t length;
    memcpy(&length, *next, sizeof length);
    struct span text = {*next + sizeof length, length};
    *next = text.bytes + length;
    return text;
}

/* The cell may point into the tensor or into `buffer`. */
struct cell tensor_next_cell(enum tensor_type type, const char **next, struct value_buffer *buffer);
