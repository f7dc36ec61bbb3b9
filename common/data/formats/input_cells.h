/* Reads a model file's inputs from text. */
#pragma once

#include "common/data/formats/dialect.h"

/* Fills in an example whose format has noted each column's cells. Errors name the column. */
bool input_cells_read(const struct dialect *dialect, struct example *example, struct error *error);

/* For prediction: reads the inputs that are not `skipped`, and leaves what the example has of the
 * others. Sequences that are joined must be read together. */
bool input_cells_read_some(const struct dialect *dialect, const bool *skipped,
                           struct example *example, struct error *error);

/* The key that a value has when this input reads it: an id, of a list or sequence too; a bucket's
 * number; a time; or a value for each column of a cross. They are spelt as in a table, without its
 * quotes, and with a decimal point. The input must have ids. `missing` is as in a cell. */
bool input_key(const struct input *input, const struct strings *missing, const struct span *values,
               size_t count, uint64_t *key, struct error *error);
