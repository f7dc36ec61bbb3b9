/* A store that is saved and restored at any step goes on exactly like one that is not. */
#include "common/base/sort.h"
#include "common/checkpoint/restore.h"
#include "tests/unit/gradients.h"

enum {
    SEEDS = 30,
    STEPS = 120,
    KEYS_MAX = 900 /* in a step */
};

/* It holds two partitions, so a few hundred keys fill it. */
static const struct shard SHARD = {0, PARTITIONS / 2};

static struct schema random_schema(struct random *random)
{
    static const char *const OPTIMIZERS[] = {"sgd", "adagrad", "adam"};
    const char *optimizer = OPTIMIZERS[random_below(random, COUNT_OF(OPTIMIZERS))];
    struct schema schema;
    assert_ok(schema_copy(&schema, &small_schema(optimizer), &error));
    schema.tensor_count = 0;
    schema.sparse_rule.all_rows = random_below(random, 4) == 0;
    schema.sparse_rule.l2 = 0.01;
    schema.retention = (struct retention){
        .admit_count = random_below(random, 4) == 0 ? 2 : 0,
        .sketch_bytes = PARTITIONS * 4096,
        .ttl_steps = random_below(random, 5) == 0 ? 0 : 3 + random_below(random, 30),
        .memory_limit = (80 + random_below(random, 40)) << 10};
    return schema;
}

/* Some ids come often, some come back after they have expired, and most never do. */
static void random_step(struct random *random, struct gradient *gradient)
{
    assert_ok(gradient_size_tables(gradient, 1, &error));
    struct keys *keys = &gradient->tables[0].keys;
    size_t drawn = 1 + random_below(random, KEYS_MAX);
    assert_ok(ARRAY_RESIZE(keys, drawn, &error));
    for (size_t i = 0; i < drawn; i++) {
        uint64_t id = random_below(random, (uint64_t)1 << (8 + random_below(random, 12)));
        keys->items[i] = key_of_id(id) >> 7;
    }
    sort_in_place((int64_t *)keys->items, drawn);
    keys->count = 1;
    for (size_t i = 1; i < drawn; i++) {
        keys->items[keys->count] = keys->items[i];
        keys->count += keys->items[i] != keys->items[keys->count - 1];
    }
    struct floats *values = &gradient->tables[0].values;
    assert_ok(ARRAY_RESIZE(values, keys->count * WIDTH, &error));
    fill_random(random, values->items, values->count, 1);
    gradient->examples = 1;
}

static struct store *save_and_restore(struct store *store)
{
    struct shard_name name = {"", .unnamed = tmpfile()};
    assert_non_null(name.unnamed);
    assert_ok(shard_file_write(name, store, &(uint64_t){0}, &error));
    struct store *restored = store_create(&store->schema, SHARD, NULL, &error);
    assert_ok(restored && checkpoint_restore_shard(name, restored, &error));
    fclose(name.unnamed);
    store_destroy(store);
    return restored;
}

/* Returns whether rows both expired and were evicted. */
static bool run_twins(uint64_t seed)
{
    struct random random = {seed, 0};
    struct schema schema = random_schema(&random);
    struct store *steady = store_create(&schema, SHARD, NULL, &error);
    struct store *restored = store_create(&schema, SHARD, NULL, &error);
    assert_ok(steady && restored);
    struct gradient gradient = {0};
    bool expired = false;
    for (int step = 1; step <= STEPS; step++) {
        random_step(&random, &gradient);
        assert_ok(store_apply(steady, &gradient, gradient_mean(&gradient), NULL, &error));
        assert_ok(store_apply(restored, &gradient, gradient_mean(&gradient), NULL, &error));
        if (random_below(&random, 8) == 0) {
            restored = save_and_restore(restored);
        }
        struct digest expected = store_digest(steady);
        struct digest actual = store_digest(restored);
        if (memcmp(expected.hash, actual.hash, sizeof actual.hash) != 0 ||
            expected.rows != actual.rows || expected.evicted_rows != actual.evicted_rows) {
            fail_msg("with seed %ju the stores differ after step %d", (uintmax_t)seed, step);
        }
        expired |= expected.rows < sparse_table_rows(steady->tables[0]);
    }
    bool evicted = store_evicted(steady) > 0;
    gradient_close(&gradient);
    schema_close(&schema);
    store_destroy(steady);
    store_destroy(restored);
    return expired && evicted;
}

TEST(a_restored_store_goes_on_like_one_that_never_stopped)
{
    size_t with_both = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        with_both += run_twins(seed);
    }
    assert_in_range(with_both, SEEDS / 4, SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_restored_store_goes_on_like_one_that_never_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
