/* Reads a request's tensors into batches, an example at a time. It suits every model. */
#pragma once

#include "common/data/formats/dialect.h"
#include "serving/server/bound_inputs.h"

/* A zeroed one is ready, and it can be used again. */
struct row_reader {
    struct dialect dialect;
    struct example example;
    struct chars repeated; /* the packed cells of the inputs of length 1 */
    struct chars varying;  /* and of the others, for one example */
    struct cells items;
    struct ARRAY_OF(bool) is_fixed; /* for each of a model file's inputs: is it the same in all? */

    /* What the example has once the repeated inputs have been read. */
    size_t fixed_features;
    size_t fixed_cells;
    struct doubles fixed_numbers;
    struct indexes fixed_latest_cells;
};

/* Reads the inputs of length 1. */
bool row_reader_begin(struct row_reader *reader, const struct feature_schema *features,
                      struct bound_inputs *inputs, struct error *error);

/* Adds the next example to the batch. Errors name the column. */
bool row_reader_next(struct row_reader *reader, struct bound_inputs *inputs, struct batch *batch,
                     struct error *error);
void row_reader_close(struct row_reader *reader);
