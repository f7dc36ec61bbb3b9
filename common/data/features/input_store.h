/* Lays out an example of a model file's inputs in a batch. */
#pragma once

#include "common/data/features/example.h"

/* Appends its ids, numbers and labels. example_store() does the rest. */
bool input_store(const struct example *example, const struct feature_schema *features,
                 struct batch *batch, struct error *error);
