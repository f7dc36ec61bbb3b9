/* One shard of a model: its part of every table and of the dense weights. A pserver has one, and a
 * trainer without servers has the only one. Any thread may call. */
#pragma once

#include <stdatomic.h>

#include "common/store/dense_table.h"
#include "common/store/gradient.h"
#include "common/store/sparse_table.h"

struct store {
    struct schema schema;
    struct shard shard;
    size_t dense_count; /* in this shard */
    struct dense_table *dense;
    struct sparse_table *tables[TABLES_MAX];
    struct arena arena;
    atomic_uint_fast64_t updates;
};

/* `schema` has passed schema_check(). */
struct store *store_create(const struct schema *schema, struct shard shard, struct error *error);
void store_destroy(struct store *store);

/* Makes one optimizer step with the mean gradient, unless there are no examples. */
bool store_apply(struct store *store, const struct gradient *gradient, struct error *error);

struct digest store_digest(struct store *store);
