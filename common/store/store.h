/* One shard of a model: its part of every table and of the dense weights. A pserver has one, and a
 * trainer without servers has the only one. Any thread may call; updates run in parallel. */
#pragma once

#include <stdatomic.h>

#include "common/base/pool.h"
#include "common/store/dense_table.h"
#include "common/store/gradient.h"
#include "common/store/sparse_table.h"

struct store {
    struct schema schema;
    struct shard shard;
    size_t dense_count; /* in this shard */
    struct dense_table *dense;
    struct sparse_table **tables;
    struct arena arena;
    size_t *extra_values; /* of each table */
    struct changes changes;

    atomic_uint_fast64_t batches;
    atomic_uint_fast64_t dense_updates;
    atomic_uint_fast64_t sparse_updates;
    atomic_uint_fast64_t evicted_before; /* the checkpoint that it was restored from */
    atomic_uint_fast64_t evicted_reported;
    struct staleness_histogram staleness; /* in the first shard; it is not saved */
    _Atomic double
        rate_scale; /* multiplies the learning rates, beside the schedule; it is not saved */
};

/* `schema` has passed schema_check(), and is copied. `extra_values`, unless NULL, gives each
 * table's rows that much room for sparse_table_open_rows(). */
struct store *store_create(const struct schema *schema, struct shard shard,
                           const size_t *extra_values, struct error *error);
void store_destroy(struct store *store);

/* Makes one optimizer step, unless the gradient has no examples. A large one is spread over the
 * pool's threads, if there is a pool; the bits are the same. One with rows of a frozen table is
 * refused, and changes nothing. */
bool store_apply(struct store *store, const struct gradient *gradient, struct scaling scaling,
                 struct pool *pool, struct error *error);

/* One more than the updates so far. Read it before the weights. */
static inline uint64_t store_version(const struct store *store)
{
    return store->dense_updates + 1;
}

/* The same step in parts, for a gradient that is not in memory all at once. */
struct store_update {
    enum gradient_part part;
    struct step dense_steps[TENSOR_KINDS];
    struct step_setting {
        double lr_factor;
        struct scaling scaling;
        uint64_t count; /* of updates, with this one */
    } sparse;
    struct step sparse_step; /* for the tables that have no rule of their own */
};

/* Counts the step, and reads no values. Then each weight must be in one call of
 * store_update_part(). Its `dense` starts at the part's first weight, and its `tables` hold at
 * least the part's rows. */
struct store_update store_begin_update(struct store *store, const struct gradient *gradient,
                                       struct scaling scaling);
bool store_update_part(struct store *store, const struct store_update *update,
                       struct shard_part part, const float *dense,
                       const struct sparse_gradient *tables, struct error *error);

/* Fails if so many rows are pushed for a frozen table. */
bool store_check_trainable(const struct store *store, size_t table, size_t rows,
                           struct error *error);

struct digest store_digest(struct store *store);

/* Has a series count its changes from here on, as those since the snapshot `baseline_id`; or with
 * 0, stop. No update is under way. */
bool store_count_changes(struct store *store, enum series series, uint64_t baseline_id,
                         struct error *error);

/* Empties the tables. No other thread may be using the store, and no snapshot. */
bool store_drop_rows(struct store *store, struct error *error);

uint64_t store_evicted(const struct store *store);

/* Sets the process's gauges of the tables, and logs evictions, ever more rarely. */
void store_measure(struct store *store);
