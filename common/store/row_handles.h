/* Where a read found its keys' rows, so that the update which follows need not search again. */
#pragma once

#include "common/base/array.h"

/* A table follows handles only if it made them and none of its rows has moved since, so stale ones
 * do no harm. A zeroed list is empty. */
struct row_handles {
    float **items; /* one for each key; NULL if it had no row */
    size_t count;
    size_t capacity;
    uint64_t origin; /* the table's mark; 0 makes them void */
};
