/* The fast path from tensors to batches. Where every example has one id in each slot, examples are
 * hashed and transformed a column at a time. The bits are those of row_reader.h. */
#pragma once

#include "common/data/features/example.h"
#include "serving/server/bound_inputs.h"

bool column_reader_suits(const struct feature_schema *features);

/* Fills an empty batch with the next `count` examples, of which the first is the request's `first`.
 * Errors name the example and the column. `scratch` is the caller's. */
bool column_reader_fill(const struct feature_schema *features, struct bound_inputs *inputs,
                        size_t first, size_t count, struct example *scratch, struct batch *batch,
                        struct error *error);
