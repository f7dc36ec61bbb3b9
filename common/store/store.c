#include "common/store/store.h"

struct store *store_create(const struct schema *schema, struct shard shard, struct error *error)
{
    struct store *store = allocate(1, sizeof *store, error);
    if (!store) {
        return NULL;
    }
    struct range dense = shard_dense(shard, schema_dense_count(schema));
    store->schema = *schema;
    store->shard = shard;
    store->dense_count = dense.end - dense.begin;
    arena_init(&store->arena);
    store->dense = dense_table_create(schema, shard, error);
    bool ok = store->dense != NULL;
    for (size_t t = 0; ok && t < schema->table_count; t++) {
        store->tables[t] = sparse_table_create(schema, t, &store->arena, error);
        ok = store->tables[t] != NULL;
    }
    if (!ok) {
        store_destroy(store);
        return NULL;
    }
    return store;
}

void store_destroy(struct store *store)
{
    if (!store) {
        return;
    }
    for (size_t t = 0; t < TABLES_MAX; t++) {
        sparse_table_destroy(store->tables[t]);
    }
    dense_table_destroy(store->dense);
    arena_close(&store->arena);
    free(store);
}

static struct step prepare_step(const struct update_rule *rule, uint64_t count, uint64_t examples,
                                bool sparse)
{
    struct step step = {.update.gradient_scale = (float)(1 / (double)examples)};
    step.kernel = rule->optimizer->prepare(&step.update, rule->lr, count, sparse);
    return step;
}

bool store_apply(struct store *store, const struct gradient *gradient, struct error *error)
{
    if (gradient->examples == 0) {
        return true;
    }
    const struct schema *schema = &store->schema;
    uint64_t count = atomic_fetch_add(&store->updates, 1) + 1;
    struct step step = prepare_step(&schema->dense_rule, count, gradient->examples, false);
    dense_table_update(store->dense, &step, gradient->dense.items);

    step = prepare_step(&schema->sparse_rule, count, gradient->examples, true);
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct sparse_gradient *rows = &gradient->tables[t];
        if (!sparse_table_update(store->tables[t], &step, rows->keys.items, rows->keys.count,
                                 rows->values.items, error)) {
            return false;
        }
    }
    return true;
}

struct digest store_digest(struct store *store)
{
    struct digest digest = {0};
    dense_table_digest(store->dense, &digest);
    for (size_t t = 0; t < store->schema.table_count; t++) {
        sparse_table_digest(store->tables[t], &digest);
    }
    return digest;
}
