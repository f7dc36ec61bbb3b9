/* Under a memory limit a push's values lie in spools, and its `gradient` has only the counts. Such
 * pushes are added up and applied a window at a time: a few partitions and dense blocks, loaded
 * into an ordinary gradient. Each value meets the same arithmetic as it would without a limit. */
#pragma once

#include "common/store/slice_tree.h"
#include "common/store/store.h"
#include "pserver/spool.h"

/* Some of a table's keys, which lie in a spool with their values after them. */
struct spooled_run {
    uint64_t offset;
    size_t count;
};

struct spooled_rows {
    struct ARRAY_OF(struct spooled_run) runs; /* their keys are distinct and ascending */
    uint64_t last_key;
    uint32_t counts[PARTITIONS]; /* of keys */
};

/* The tables share one spool, since a spool takes whole blocks and most tables need far less. */
struct spooled_gradient {
    struct spool dense;
    struct spool rows;
    size_t table_count;
    struct spooled_rows tables[];
};

struct spooled_gradient *spooled_gradient_create(struct spool_pool *pool, size_t table_count,
                                                 struct error *error);

/* These two accept NULL. */
void spooled_gradient_clear(struct spooled_gradient *gradient);
void spooled_gradient_destroy(struct spooled_gradient *gradient);

/* Starts a run. The caller appends the keys' values to gradient->rows next. */
bool spooled_gradient_add_keys(struct spooled_gradient *gradient, size_t table,
                               const uint64_t *keys, size_t count, struct error *error);

enum {
    SUM_DEPTH_MAX = 12 /* unfinished subtrees over SLICES_MAX slices, and one more push */
};

/* Scratch memory for adding up. A zeroed one is ready. */
struct spooled_sum {
    struct push windows[SUM_DEPTH_MAX];
    struct tree_adder adder;
    struct gradient scratch;
    struct spooled_gradient *total;
};

void spooled_sum_close(struct spooled_sum *sum);

/* Adds up the values of a whole round's pushes, which are in ascending order, into the first.
 * Fails if the sum is not finite. */
bool spooled_pushes_add_up(struct push *const *pushes, size_t count, const struct store *store,
                           struct spooled_sum *sum, struct error *error);

/* store_apply() for a push of either kind. `window` is scratch memory. */
bool push_apply(const struct push *push, struct scaling scaling, struct store *store,
                struct gradient *window, struct pool *pool, struct error *error);
