#include "common/store/store.h"
#include "pserver/barrier.h"
#include "tests/unit/gradients.h"

enum {
    SLICES_TRIED = 13
};

static void make_slice(struct push *push, uint32_t slice)
{
    random_gradient(&(struct random){slice, 0}, &push->gradient);
    if (slice % 5 == 3) {
        gradient_clear(&push->gradient);
    }
    push->first_slice = slice;
    push->slices = 1;
}

static enum barrier_verdict offer_as_trainer(struct barrier *barrier, struct shard trainer)
{
    struct schema schema = small_schema("sgd");
    struct range own = shard_range(trainer, barrier->slices);
    struct push pushes[SLICES_TRIED] = {0};
    struct push *sums[SLICES_TRIED];
    size_t count = own.end - own.begin;
    for (size_t i = 0; i < count; i++) {
        sums[i] = &pushes[i];
        make_slice(sums[i], (uint32_t)(own.begin + i));
    }
    struct tree_adder adder = {0};
    assert_ok(slice_tree_sum(sums, &count, barrier->slices, &adder, &schema, &error));
    enum barrier_verdict verdict = BARRIER_WAIT;
    for (size_t i = 0; i < count; i++) {
        assert_ok(barrier_offer(barrier, 0, sums[i], 1, 0, &verdict, &error));
    }
    for (size_t i = 0; i < SLICES_TRIED; i++) {
        gradient_close(&pushes[i].gradient);
    }
    tree_adder_close(&adder);
    return verdict;
}

/* Trainers come in a random order, and some of them twice. */
static const struct gradient *sum_from(struct barrier *barrier, uint32_t slices, uint32_t trainers)
{
    struct schema schema = small_schema("sgd");
    struct random random = {slices * 100 + trainers, 0};
    uint32_t order[SLICES_TRIED];
    random_permutation(&random, order, trainers);
    assert_ok(barrier_init(barrier, slices, &error));
    for (uint32_t i = 0; i < trainers; i++) {
        if (i > 0) {
            struct shard again = {order[random_below(&random, i)], trainers};
            assert_int_equal(offer_as_trainer(barrier, again), BARRIER_WAIT);
        }
        assert_int_equal(offer_as_trainer(barrier, (struct shard){order[i], trainers}),
                         i + 1 < trainers ? BARRIER_WAIT : BARRIER_FULL);
    }
    const struct gradient *sum = barrier_sum(barrier, &schema, &error);
    assert_ok(sum);
    return sum;
}

#define assert_same_array(a, b)                                                   \
    do {                                                                          \
        assert_int_equal((a).count, (b).count);                                   \
        assert_memory_equal((a).items, (b).items, (a).count * sizeof *(a).items); \
    } while (0)

TEST(the_sum_has_the_same_bits_for_any_trainers_order_and_repeats)
{
    for (uint32_t slices = 1; slices <= SLICES_TRIED; slices++) {
        struct barrier alone;
        const struct gradient *expected = sum_from(&alone, slices, 1);
        for (uint32_t trainers = 2; trainers <= slices; trainers++) {
            struct barrier shared;
            const struct gradient *actual = sum_from(&shared, slices, trainers);
            assert_int_equal(actual->examples, expected->examples);
            assert_near(actual->loss, expected->loss, 0);
            assert_same_array(actual->dense, expected->dense);
            assert_same_array(actual->tables[0].keys, expected->tables[0].keys);
            assert_same_array(actual->tables[0].values, expected->tables[0].values);
            barrier_close(&shared);
        }
        barrier_close(&alone);
    }
}

/* Enough keys of the second of two shards to be worth several threads. Some come with handles. */
static void make_large_slice(struct push *push, uint32_t slice, uint32_t round, struct store *store)
{
    enum {
        KEYS = 40000
    };
    struct random random = {slice * 100 + round, 0};
    make_slice(push, slice);
    struct sparse_gradient *rows = &push->gradient.tables[0];
    gradient_clear_rows(&push->gradient);
    if (push->gradient.examples == 0) {
        return;
    }
    push->gradient.dense.count = store->dense_count;
    for (uint64_t n = KEYS; n < 2 * KEYS; n++) {
        assert_ok(random_below(&random, 2) ||
                  ARRAY_PUSH(&rows->keys, n * (UINT64_MAX / 2 / KEYS + 1), &error));
    }
    assert_ok(ARRAY_RESIZE(&rows->values, rows->keys.count * WIDTH, &error));
    if (round % 2) {
        assert_ok(ARRAY_RESERVE(&rows->handles, rows->keys.count, &error));
        sparse_table_read_handles(store->tables[0], rows->keys.items, rows->keys.count,
                                  rows->values.items, &rows->handles);
    }
    fill_random(&random, rows->values.items, rows->values.count, 1);
}

static struct digest train_on_threads(const struct schema *schema, size_t threads)
{
    enum {
        SLICES = 7
    };
    struct store *store = store_create(schema, (struct shard){1, 2}, NULL, &error);
    struct pool *pool = pool_create(threads, &error);
    assert_ok(store && pool);
    struct tree_adder adder = {.pool = pool, .shard = store->shard};
    struct push pushes[SLICES] = {0};
    for (uint32_t round = 0; round < 4; round++) {
        struct push *sums[SLICES];
        for (uint32_t i = 0; i < SLICES; i++) {
            make_large_slice(sums[i] = &pushes[i], i, round, store);
        }
        size_t roots = SLICES - 1; /* as a trainer would, with a run that is several subtrees */
        assert_ok(slice_tree_sum(sums + 1, &roots, SLICES, &adder, schema, &error));
        assert_int_equal(roots++, 3);
        assert_ok(slice_tree_sum(sums, &roots, SLICES, &adder, schema, &error));
        const struct gradient *sum = &sums[0]->gradient;
        assert_true(roots == 1 && gradient_threads_worth(sum) > 3);
        assert_ok(store_apply(store, sum, gradient_mean(sum), pool, &error));
    }
    struct digest digest = store_digest(store);
    for (size_t i = 0; i < SLICES; i++) {
        gradient_close(&pushes[i].gradient);
    }
    tree_adder_close(&adder);
    pool_destroy(pool);
    store_destroy(store);
    return digest;
}

TEST(an_update_has_the_same_bits_on_any_number_of_threads)
{
    struct schema schemas[] = {small_schema("adagrad"), small_schema("sgd"), small_schema("adam")};
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        schemas[i].sparse_rule.l2 = 0.1;
        schemas[i].sparse_rule.all_rows = i > 0; /* decays lazily with SGD, and sweeps with Adam */
        struct digest alone = train_on_threads(&schemas[i], 1);
        for (size_t threads = 2; threads <= 5; threads += 3) {
            struct digest shared = train_on_threads(&schemas[i], threads);
            assert_int_equal(shared.rows, alone.rows);
            assert_memory_equal(shared.hash, alone.hash, sizeof alone.hash);
        }
    }
}

static double checksum(const struct gradient *gradient)
{
    const struct sparse_gradient *rows = &gradient->tables[0];
    double sum = gradient->examples ? gradient->dense.items[DENSE - 1] : 0;
    for (size_t i = 0; i < rows->values.count; i++) {
        sum += rows->values.items[i] * (double)(rows->keys.items[i / WIDTH] % 7 + i % WIDTH);
    }
    return sum + gradient->loss + (double)gradient->examples;
}

TEST(the_sum_is_the_sum)
{
    struct push push = {0};
    double expected = 0;
    for (uint32_t slice = 0; slice < 7; slice++) {
        make_slice(&push, slice);
        expected += checksum(&push.gradient);
    }
    struct barrier barrier;
    assert_near(checksum(sum_from(&barrier, 7, 3)), expected, 1e-3);
    barrier_close(&barrier);
    gradient_close(&push.gradient);
}

static bool offer(struct barrier *barrier, uint64_t round, uint32_t first, uint32_t slices,
                  enum barrier_verdict *verdict)
{
    struct push push = {first, slices, .end_of_epoch = true};
    return barrier_offer(barrier, round, &push, 1, 42, verdict, &error);
}

TEST(rounds_and_nodes_are_checked)
{
    struct schema schema = small_schema("sgd");
    struct barrier barrier;
    enum barrier_verdict verdict;
    assert_ok(barrier_init(&barrier, 6, &error));
    assert_fails_with(offer(&barrier, 0, 1, 2, &verdict), "not a node");
    assert_fails_with(offer(&barrier, 0, 0, 3, &verdict), "not a node");
    assert_fails_with(offer(&barrier, 0, 6, 1, &verdict), "not a node");
    assert_fails_with(offer(&barrier, 1, 0, 1, &verdict), "round 1 and the pserver at 0");
    assert_ok(offer(&barrier, 0, 0, 4, &verdict));
    assert_fails_with(offer(&barrier, 0, 2, 2, &verdict), "overlaps");
    assert_int_equal(barrier_stall(&barrier).slice, 4);
    assert_int_equal(barrier_stall(&barrier).since_ms, 42);
    assert_ok(offer(&barrier, 0, 4, 2, &verdict) && barrier_sum(&barrier, &schema, &error));
    assert_true(barrier.last.end_of_epoch);

    assert_ok(offer(&barrier, 0, 4, 2, &verdict));
    assert_int_equal(verdict, BARRIER_PASSED);
    assert_false(barrier_stall(&barrier).stalled);
    assert_fails_with(barrier_offer(&barrier, 0, NULL, 0, 0, &verdict, &error),
                      "round 0 and the pserver at 1");
    barrier_close(&barrier);
}

TEST(a_restarted_trainers_push_replaces_its_predecessors)
{
    struct schema schema = small_schema("sgd");
    struct barrier barrier;
    enum barrier_verdict verdict;
    assert_ok(barrier_init(&barrier, 2, &error));
    struct push stale = {.slices = 1, .end_of_epoch = false};
    assert_ok(barrier_offer(&barrier, 0, &stale, 1, 0, &verdict, &error));
    assert_ok(offer(&barrier, 0, 0, 1, &verdict) && offer(&barrier, 0, 1, 1, &verdict));
    assert_ok(barrier_sum(&barrier, &schema, &error));
    assert_true(barrier.last.end_of_epoch);
    barrier_close(&barrier);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sum_has_the_same_bits_for_any_trainers_order_and_repeats),
        cmocka_unit_test(an_update_has_the_same_bits_on_any_number_of_threads),
        cmocka_unit_test(the_sum_is_the_sum),
        cmocka_unit_test(rounds_and_nodes_are_checked),
        cmocka_unit_test(a_restarted_trainers_push_replaces_its_predecessors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
