/* Finds the columns that --keep or --by names, which may be the input's alone. */
#pragma once

#include "common/data/features/feature_schema.h"
#include "common/data/io/files.h"

/* Has a model's schema keep the columns in `list`, which may be NULL. A pattern stands for the
 * first input file's columns that match it, in that file's order. Nothing of a pipe is consumed. */
bool kept_columns_choose(struct feature_schema *features, const char *option, const char *list,
                         const struct data_files *input, const struct deadline *deadline,
                         struct error *error);
