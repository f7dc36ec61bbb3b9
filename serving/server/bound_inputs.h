/* Matches a request's tensors with a model's columns, and checks their types and shapes. */
#pragma once

#include "serving/server/signature.h"
#include "serving/server/tensor.h"

struct bound_input {
    const struct input_tensor *tensor;
    const struct column *column; /* NULL if its ids go to the slot for other columns */
    bool is_repeated;            /* it has length 1 */
    bool holds_numbers;          /* and not only ids */
    const char *next;            /* its first element that has not been read */
};

/* A zeroed one is empty, and it can be used again. */
struct bound_inputs {
    struct ARRAY_OF(struct bound_input) list; /* without those that are passed over */
    size_t examples;
    struct column_uses absent; /* scratch: a column is not read once its tensor has come */
};

/* Errors name the tensor. The result points into the request. */
bool bound_inputs_match(struct bound_inputs *bound, const struct feature_schema *features,
                        const struct column_uses *uses, const struct inference_request *request,
                        struct error *error);
void bound_inputs_close(struct bound_inputs *bound);
