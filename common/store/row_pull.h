/* A request for rows, as a model makes it and whatever holds the tables answers it. */
#pragma once

#include "common/base/array.h"

/* Reads the rows of `count` ascending keys into `rows`. */
struct row_pull {
    size_t table;
    const uint64_t *keys;
    size_t count;
    float *rows;
};

struct row_pulls ARRAY_OF(struct row_pull);
