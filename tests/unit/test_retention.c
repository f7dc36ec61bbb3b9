/* A store that is saved and restored at any step goes on exactly like one that is not. */
#include "common/checkpoint/restore.h"
#include "common/checkpoint/shard_file.h"
#include "tests/unit/churn.h"

enum {
    SEEDS = 30,
    STEPS = 120
};

static struct store *save_and_restore(struct store *store)
{
    struct shard_name name = {"", .unnamed = tmpfile()};
    assert_non_null(name.unnamed);
    assert_ok(shard_file_write(name, store, &error));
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
        random_step(&random, WIDTH, &gradient);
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
