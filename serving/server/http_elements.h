/* Reads a tensor's `shape` and `data` from the text of their JSON arrays. */
#pragma once

#include "serving/server/inference.h"

/* Fills in the tensor's `dimensions` and `shape`. */
bool elements_read_shape(struct span array, struct input_tensor *tensor, struct error *error);

/* Appends the elements to *contents in the protocol's raw form, up to REQUEST_BYTES_MAX in all. The
 * array is flat, or has one array for each row.
 *
 * A null is a missing value: NaN, or the empty text. Integers and BOOL have no such value, so a
 * tensor of those with a null becomes one of BYTES. FP16 becomes FP32. */
bool elements_read_data(struct span array, struct input_tensor *tensor, struct chars *contents,
                        struct error *error);
