/* Pushes that lie in spools, in memory or in the file, give the bits of those that do not. */
#include "pserver/barrier.h"
#include "pserver/spooled_push.h"
#include "tests/unit/gradients.h"

enum {
    SEEDS = 12,
    ROUNDS = 3,
    SLICES_MOST = 7,
    KEYS_MOST = 12000 /* in a push */
};

/* It holds eight partitions, which a round fills, and three dense blocks. */
static const struct shard SHARD = {0, PARTITIONS / 8};

static struct schema schema_for(uint64_t seed)
{
    struct schema schema;
    assert_ok(schema_copy(&schema, &small_schema(seed % 2 ? "adam" : "sgd"), &error));
    schema.tensors[0].columns = 6000;
    struct table_spec wide = {"wide", 16, .initializer = {0, 1}};
    assert_ok(schema_add_table(&schema, wide, &error));
    schema.sparse_rule.all_rows = seed % 3 == 0;
    schema.sparse_rule.l2 = 0.01;
    schema.retention.memory_limit = seed % 2 ? 2 << 20 : 1 << 20;
    return schema;
}

static void fill_push(struct random *random, struct push *push, const struct store *store)
{
    struct gradient *gradient = &push->gradient;
    assert_ok(gradient_size_tables(gradient, store->schema.table_count, &error));
    gradient_clear(gradient);
    gradient->examples = random_below(random, 5);
    if (gradient->examples == 0) {
        return;
    }
    assert_ok(ARRAY_RESIZE(&gradient->dense, store->dense_count, &error));
    fill_random(random, gradient->dense.items, store->dense_count, 1);
    for (size_t t = 0; t < store->schema.table_count; t++) {
        struct sparse_gradient *rows = &gradient->tables[t];
        uint32_t gap = 1 + random_below(random, 4);
        for (uint64_t n = 0; n < KEYS_MOST; n += 1 + random_below(random, gap)) {
            uint64_t key = n * (UINT64_MAX / SHARD.count / KEYS_MOST);
            assert_ok(ARRAY_PUSH(&rows->keys, key, &error));
        }
        size_t count = rows->keys.count * store->schema.tables[t].width;
        assert_ok(ARRAY_RESIZE(&rows->values, count, &error));
        fill_random(random, rows->values.items, count, 1);
    }
}

static void append_floats(struct spool *spool, const struct floats *values)
{
    assert_ok(spool_append(spool, values->items, values->count * sizeof(float), &error));
}

static struct push spooled_copy(const struct push *push, const struct schema *schema,
                                struct spool_pool *pool)
{
    struct push copy = {
        push->first_slice, push->slices, .gradient.examples = push->gradient.examples,
        .spooled = spooled_gradient_create(pool, push->gradient.table_count, &error)};
    assert_ok(copy.spooled);
    append_floats(&copy.spooled->dense, &push->gradient.dense);
    /* The tables take turns, each with a few partitions at a time. */
    for (size_t p = 0; p < PARTITIONS; p += 3) {
        for (size_t t = 0; t < schema->table_count; t++) {
            struct sparse_gradient rows = sparse_gradient_within(
                &push->gradient.tables[t], schema->tables[t].width, (struct range){p, p + 3});
            assert_ok(spooled_gradient_add_keys(copy.spooled, t, rows.keys.items, rows.keys.count,
                                                &error));
            append_floats(&copy.spooled->rows, &rows.values);
        }
    }
    return copy;
}

static void offer(struct barrier *barrier, struct push *push)
{
    enum barrier_verdict verdict;
    assert_ok(barrier_offer(barrier, barrier->round, push, 1, 0, &verdict, &error));
    gradient_close(&push->gradient);
    spooled_gradient_destroy(push->spooled);
}

static void end_round(struct barrier *barrier, struct store *store, struct spooled_sum *scratch)
{
    if (barrier->pushes[0].spooled) {
        size_t count = barrier_list_pushes(barrier);
        assert_ok(spooled_pushes_add_up(barrier->order, count, store, scratch, &error));
    }
    const struct gradient *sum = barrier_sum(barrier, &store->schema, &error);
    assert_ok(sum);
    assert_ok(push_apply(&barrier->pushes[0], gradient_mean(sum), store, &scratch->scratch, NULL,
                         &error));
}

static void run_twins(uint64_t seed, struct spool_pool *pool)
{
    struct random random = {seed, 0};
    struct schema schema = schema_for(seed);
    uint32_t slices = 1 + (uint32_t)seed % SLICES_MOST;
    struct store *stores[2];
    struct barrier barriers[2];
    struct spooled_sum scratch = {0};
    for (size_t i = 0; i < 2; i++) {
        stores[i] = store_create(&schema, SHARD, NULL, &error);
        assert_ok(stores[i] && barrier_init(&barriers[i], slices, &error));
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (uint32_t slice = 0; slice < slices; slice++) {
            struct push plain = {.first_slice = slice, .slices = 1};
            fill_push(&random, &plain, stores[0]);
            struct push spooled = spooled_copy(&plain, &schema, pool);
            offer(&barriers[0], &plain);
            offer(&barriers[1], &spooled);
        }
        end_round(&barriers[0], stores[0], &scratch);
        end_round(&barriers[1], stores[1], &scratch);
    }
    struct digest expected = store_digest(stores[0]);
    struct digest actual = store_digest(stores[1]);
    assert_true(expected.evicted_rows > 0);
    assert_int_equal(actual.evicted_rows, expected.evicted_rows);
    assert_memory_equal(actual.hash, expected.hash, sizeof actual.hash);
    for (size_t i = 0; i < 2; i++) {
        barrier_close(&barriers[i]);
        store_destroy(stores[i]);
    }
    spooled_sum_close(&scratch);
    schema_close(&schema);
}

TEST(spooled_rounds_give_the_same_bits_and_evict_the_same_rows)
{
    struct spool_pool *pool = spool_pool_create(&error);
    assert_ok(pool);
    spool_pool_limit(pool, 8 * SPOOL_BLOCK_BYTES);
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        run_twins(seed, pool);
    }
    spool_pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spooled_rounds_give_the_same_bits_and_evict_the_same_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
