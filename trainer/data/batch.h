/* A batch of parsed examples. A zeroed one is empty; it keeps its memory from one use to the next.
 */
#pragma once

#include "common/base/array.h"
#include "common/base/limits.h"

enum {
    ID_GROUPS_MAX = 2
};

/* The ids of some slots that share their tables. */
struct id_group {
    size_t slots;
    struct keys keys;     /* example by example, one for each slot */
    struct keys distinct; /* ascending */
    struct indexes index; /* where each of `keys` is in `distinct` */
};

/* Where in the job a batch belongs. */
struct batch_place {
    uint32_t slice;
    bool dry;        /* its slice has no more examples in this epoch */
    uint64_t epoch;  /* from 0 */
    double progress; /* roughly, the share of the epoch that has been dealt; 0 if unknown */
};

struct batch {
    struct batch_place place;
    size_t examples;
    struct floats labels;
    struct floats numbers; /* example by example */
    struct id_group groups[ID_GROUPS_MAX];
    struct floats rows[TABLES_MAX]; /* for the consumer: each table's rows for the distinct keys */
};

void batch_clear(struct batch *batch);
void batch_close(struct batch *batch);
