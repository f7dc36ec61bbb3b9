/* What sounder lookup's --column names: a table, and the way from a value to its key there. */
#pragma once

#include "common/saved/saved_model.h"

/* With neither an input nor a column, it is a table of a program's own model. */
struct lookup_target {
    const struct saved_model *saved;
    size_t table;
    const struct input *input; /* of a model file */
    const struct column *column;
};

bool lookup_target_find(struct lookup_target *target, const struct saved_model *saved,
                        const char *name, struct error *error);

/* The value is spelt as in the data. A cross's has commas between its parts. */
bool lookup_target_key(const struct lookup_target *target, struct span value, uint64_t *key,
                       struct error *error);
