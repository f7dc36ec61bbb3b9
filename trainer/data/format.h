/* The data formats. Any thread may call their functions. */
#pragma once

#include "trainer/data/batch.h"
#include "trainer/data/records.h"

struct format {
    const char *name;
    const char *columns;         /* for an export to record */
    size_t numbers;              /* in each example */
    size_t slots[ID_GROUPS_MAX]; /* in each group of ids; 0 if there is no such group */

    /* Sees a file's lines from the top until one is an example, and works out the dialect. */
    bool (*begin)(struct span line, struct dialect *dialect, bool *is_example, struct error *error);

    /* Adds one example's label, numbers and keys to the batch. Errors name the column. */
    bool (*parse)(struct span line, const struct dialect *dialect, struct batch *batch,
                  struct error *error);
};

extern const struct format FORMAT_CRITEO;
extern const struct format FORMAT_CTR;

/* NULL if there is none of that name. */
const struct format *format_find(const char *name);
