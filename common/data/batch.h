/* A batch of parsed examples. A zeroed one is empty; it keeps its memory from one use to the next.
 */
#pragma once

#include "common/base/array.h"
#include "common/base/limits.h"
#include "common/base/mix.h"
#include "common/base/text.h"

enum {
    ID_GROUPS_MAX = 2, /* of a built-in model */
    BATCH_IDS_MAX = 1 << 28
};

/* The ids of some slots that share their tables. */
struct id_group {
    size_t slots;
    struct keys keys; /* example by example */
    /* Where the keys of each slot of each example end; empty if a slot always has one key. */
    struct indexes ends;
    struct floats values; /* of each key; it may be empty if they are all 1 */
    struct keys distinct; /* ascending */
    struct indexes index; /* where each of `keys` is in `distinct` */
};

/* The categories that crosses were made of: each column of each cross, example by example. */
struct crossed {
    struct chars text;
    struct indexes ends;
};

/* Where in the job a batch belongs. */
struct batch_place {
    uint32_t slice;
    uint64_t number;   /* of the batches with examples that this sampler has made before */
    bool end_of_epoch; /* its slice has no more examples in this epoch */
    uint64_t epoch;    /* from 0 */
    uint64_t round;    /* within the epoch */
    double progress;   /* roughly, the share of the epoch that has been sampled; 0 if unknown */
};

struct batch {
    struct batch_place place;
    size_t examples;
    struct floats labels;   /* [examples, labels]; a model file's are NaN where missing */
    struct floats weights;  /* empty if they are all 1 */
    struct keys group_keys; /* with --group-by, of a batch to evaluate on */
    struct floats numbers;  /* [examples, numeric features] */
    size_t group_count;
    struct id_group *groups;
    /* The lines that could not be read: their places among all the lines, their text, and the first
     * one's fault. */
    struct indexes bad_places;
    struct chars bad_text;
    struct error first_fault;
    struct chars kept;      /* with --keep, a line of those cells for each line, good or bad */
    struct crossed crossed; /* if the feature schema keeps_crossed */

    size_t table_count;
    struct floats *rows;  /* for the consumer: each table's [distinct keys, width] */
    struct chars marks;   /* likewise, scratch */
    struct floats logits; /* likewise, of a batch that has been scored */
};

void id_group_close(struct id_group *group);

bool crossed_add(struct crossed *crossed, struct span category, struct error *error);
struct span crossed_at(const struct crossed *crossed, size_t i);

/* These size `groups` and `rows`. If the count changes, all of them become empty. */
bool batch_size_groups(struct batch *batch, size_t count, struct error *error);
bool batch_size_tables(struct batch *batch, size_t count, struct error *error);

void batch_clear(struct batch *batch);
void batch_close(struct batch *batch);

/* The position of the first key in a cell, which is one slot of one example; the next one's is its
 * end. */
static inline ANYWHERE size_t id_group_cell(const struct id_group *group, size_t cell)
{
    return group->ends.count == 0 || cell == 0 ? cell : group->ends.items[cell - 1];
}

/* The same for example e. */
static inline ANYWHERE size_t id_group_start(const struct id_group *group, size_t e)
{
    return id_group_cell(group, e * group->slots);
}

/* What the i-th key's embedding is multiplied by. */
static inline ANYWHERE float id_group_value(const struct id_group *group, size_t i)
{
    return group->values.count ? group->values.items[i] : 1;
}
