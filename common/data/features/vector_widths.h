/* A table does not say which of its numeric columns hold several numbers in a cell, nor how many.
 */
#pragma once

#include "common/data/formats/scanner.h"

/* Goes by most of a file's first examples. `features` is finished, and is so again afterwards. */
bool vector_widths_discover(struct feature_schema *features, struct scanner like, size_t file,
                            struct span head, struct error *error);
