#include "common/data/formats/cell.h"
#include "common/store/sparse_table_saving.h"
#include "common/store/store.h"
#include "tests/unit/gradients.h"

static struct store *whole_store(const struct schema *schema)
{
    struct store *store = store_create(schema, (struct shard){0, 1}, NULL, &error);
    assert_ok(store);
    return store;
}

/* One weight under PyTorch's documented formulas, in double precision. */
struct reference {
    double weight;
    double first;
    double second;
};

static void reference_step(struct reference *r, const char *optimizer, double g, int step,
                           bool sparse)
{
    const double lr = 0.1;
    if (strcmp(optimizer, "sgd") == 0) {
        r->weight -= lr * g;
    } else if (strcmp(optimizer, "adagrad") == 0) {
        r->second += g * g;
        r->weight -= lr * g / (sqrt(r->second) + 1e-10);
    } else {
        r->first = 0.9 * r->first + 0.1 * g;
        r->second = 0.999 * r->second + 0.001 * g * g;
        double root_correction = sqrt(1 - pow(0.999, step));
        double denominator =
            sqrt(r->second) / root_correction + 1e-8 / (sparse ? root_correction : 1);
        r->weight -= lr * r->first / (1 - pow(0.9, step)) / denominator;
    }
}

static void optimizers_follow_their_formulas(void **state)
{
    struct schema schema = small_schema(*state);
    struct store *store = whole_store(&schema);
    static uint64_t keys[KEY_SPACE];
    static float rows[KEY_SPACE * WIDTH], dense[DENSE];
    static struct reference expected[KEY_SPACE * WIDTH + DENSE];
    struct reference *expected_dense = expected + KEY_SPACE * WIDTH;
    for (size_t n = 0; n < KEY_SPACE; n++) {
        keys[n] = nth_key(n);
    }
    sparse_table_read(store->tables[0], keys, KEY_SPACE, rows);
    dense_table_read(store->dense, 0, DENSE, dense);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        expected[i] =
            (struct reference){i < COUNT_OF(rows) ? rows[i] : dense[i - COUNT_OF(rows)], 0, 0};
    }
    struct random random = {2, 0};
    struct gradient g = {0};
    for (int step = 1; step <= 10; step++) {
        random_gradient(&random, &g);
        assert_ok(store_apply(store, &g, gradient_mean(&g), NULL, &error));
        for (size_t i = 0; i < DENSE; i++) {
            reference_step(&expected_dense[i], *state, g.dense.items[i] / (double)g.examples, step,
                           false);
        }
        for (size_t i = 0; i < g.tables[0].values.count; i++) {
            size_t n = MIN(g.tables[0].keys.items[i / WIDTH] / nth_key(1), KEY_SPACE - 1);
            reference_step(&expected[n * WIDTH + i % WIDTH], *state,
                           g.tables[0].values.items[i] / (double)g.examples, step, true);
        }
    }
    sparse_table_read(store->tables[0], keys, KEY_SPACE, rows);
    dense_table_read(store->dense, 0, DENSE, dense);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_near(i < COUNT_OF(rows) ? rows[i] : dense[i - COUNT_OF(rows)], expected[i].weight,
                    2e-6);
    }
    gradient_close(&g);
    store_destroy(store);
}

/* The reference decays every weight at every step, as a dense framework would. */
static void l2_and_the_schedule_follow_their_formulas(void **state)
{
    bool everywhere = strcmp(*state, "all") == 0;
    struct schema schema = small_schema("sgd");
    schema.dense_rule.l2 = schema.sparse_rule.l2 = 0.3;
    schema.sparse_rule.all_rows = everywhere;
    schema.schedule = (struct schedule){.decay_steps = 7, .decay_rate = 0.5};
    schema.batches_per_step = 2;
    struct store *store = whole_store(&schema);
    /* One row is in every batch, one in every ninth, one in none. */
    const uint64_t keys[] = {1, 2, 3};
    float rows[3 * WIDTH], gradients[2 * WIDTH];
    static float dense[DENSE];
    sparse_table_read(store->tables[0], keys, 3, rows);
    double expected[4] = {rows[0], rows[WIDTH], rows[2 * WIDTH], 2};
    struct random random = {4, 0};
    for (size_t batch = 0; batch < 60; batch++) {
        size_t touched = batch % 9 == 4 ? 2 : 1;
        fill_random(&random, gradients, 2 * WIDTH, 1);
        struct sparse_gradient table = {
            {(uint64_t *)keys, touched, 0}, {gradients, touched * WIDTH, 0}, {0}};
        struct gradient g = {4, .dense = {dense, DENSE, 0}, .tables = &table, .table_count = 1};
        assert_ok(store_apply(store, &g, gradient_mean(&g), NULL, &error));
        double lr = 0.1 * pow(0.5, floor((double)batch / 2 / 7));
        for (size_t i = 0; i < 4; i++) {
            bool decays = everywhere || i < touched || i == 3;
            expected[i] -= lr * ((i < touched ? gradients[i * WIDTH] / 4 : 0) +
                                 (decays ? 0.3 * expected[i] : 0));
        }
        sparse_table_read(store->tables[0], keys, 3, rows);
        for (size_t i = 0; i < 3; i++) {
            assert_near(rows[i * WIDTH], expected[i], 2e-7);
        }
    }
    dense_table_read(store->dense, DENSE - 1, 1, rows);
    assert_near(rows[0], expected[3], 1e-6);
    assert_int_equal(store_digest(store).rows, 2);
    store_destroy(store);
}

TEST(rowwise_adagrad_keeps_one_mean_square_for_a_row)
{
    struct schema schema = small_schema("sgd");
    schema.sparse_rule = (struct update_rule){optimizer_find("rowwise-adagrad"), .lr = 0.5};
    schema.tables[0] = (struct table_spec){"rows", 2, .initializer = {1, 0}};
    schema.tensor_count = 0;
    struct store *store = whole_store(&schema);
    assert_int_equal(sparse_table_row_values(store->tables[0]), 3);
    uint64_t key = 9;
    struct sparse_gradient table = {{&key, 1, 0}, {(float[]){2, -14}, 2, 0}, {0}};
    struct gradient g = {.examples = 2, .tables = &table, .table_count = 1};
    for (int step = 0; step < 2; step++) {
        assert_ok(store_apply(store, &g, gradient_mean(&g), NULL, &error));
    }
    float row[2];
    sparse_table_read(store->tables[0], &key, 1, row);
    double rates = 0.5 / sqrt(25) + 0.5 / sqrt(50);
    assert_near(row[0], 1 - rates, 1e-6);
    assert_near(row[1], 1 + 7 * rates, 1e-6);
    store_destroy(store);
}

/* These keys share a partition, a tag and a bucket, so every look-up takes the slow path. */
TEST(keys_that_collide_keep_their_own_rows)
{
    enum {
        COUNT = 300
    };
    struct schema schema = small_schema("sgd");
    schema.tables[0] = (struct table_spec){"rows", 1, .initializer = {-1, 0}};
    struct store *store = whole_store(&schema);
    uint64_t keys[COUNT + 1];
    float values[COUNT + 1];
    for (size_t i = 0; i <= COUNT; i++) {
        keys[i] = i << 12;
        values[i] = (float)i;
    }
    assert_ok(sparse_table_write(store->tables[0], keys, COUNT, values, &error));
    sparse_table_read(store->tables[0], keys, COUNT + 1, values);
    for (size_t i = 0; i <= COUNT; i++) {
        assert_near(values[i], i < COUNT ? (double)i : -1, 0);
    }
    store_destroy(store);
}

TEST(reading_stores_nothing)
{
    struct schema schema = small_schema("adam");
    struct store *store = whole_store(&schema);
    struct digest before = store_digest(store);
    float row[WIDTH];
    sparse_table_read(store->tables[0], &(uint64_t){5}, 1, row);
    struct digest after = store_digest(store);
    assert_int_equal(after.rows, 0);
    assert_memory_equal(before.hash, after.hash, sizeof after.hash);
    store_destroy(store);
}

TEST(rows_survive_growth)
{
    enum {
        COUNT = 200000
    };
    struct schema schema = small_schema("sgd");
    schema.tables[0] = (struct table_spec){"rows", 1, .initializer = {0, 0}};
    struct store *store = whole_store(&schema);
    struct step step = {simd->sgd, .update = {.gradient_scale = 1, .rate = -1, .keep = 1}};
    for (uint64_t id = 0; id < 2 * COUNT; id++) {
        assert_ok(sparse_table_update(store->tables[0], step, &(uint64_t){key_of_id(id % COUNT)}, 1,
                                      &(float){(float)id}, NULL, &error));
    }
    for (uint64_t id = 0; id < COUNT; id++) {
        float value;
        sparse_table_read(store->tables[0], &(uint64_t){key_of_id(id)}, 1, &value);
        assert_near(value, 2 * id + COUNT, 0);
    }
    assert_int_equal(store_digest(store).rows, COUNT);
    store_destroy(store);
}

static struct digest digest_after_one_step(uint32_t servers, const struct gradient *whole)
{
    struct schema schema = small_schema("adagrad");
    struct digest total = {0};
    for (struct shard shard = {0, servers}; shard.index < servers; shard.index++) {
        struct gradient part = *whole;
        struct sparse_gradient table = whole->tables[0];
        struct sparse_gradient *rows = part.tables = &table;
        struct range keys = shard_keys(shard, rows->keys.items, rows->keys.count);
        rows->keys = (struct keys){rows->keys.items + keys.begin, keys.end - keys.begin, 0};
        rows->values.items += keys.begin * WIDTH;
        part.dense.items += shard_dense(shard, DENSE).begin;
        struct store *store = store_create(&schema, shard, NULL, &error);
        assert_ok(store && store_apply(store, &part, gradient_mean(&part), NULL, &error));
        struct digest digest = store_digest(store);
        digest_merge(&total, &digest);
        store_destroy(store);
    }
    return total;
}

TEST(the_digest_ignores_sharding_and_sees_every_weight)
{
    struct gradient g = {0};
    random_gradient(&(struct random){3, 0}, &g);
    struct digest whole = digest_after_one_step(1, &g);
    for (uint32_t servers = 2; servers <= 7; servers++) {
        struct digest sharded = digest_after_one_step(servers, &g);
        assert_memory_equal(whole.hash, sharded.hash, sizeof whole.hash);
        assert_int_equal(sharded.rows, g.tables[0].keys.count);
    }
    float *values[] = {&g.dense.items[DENSE - 1], &g.tables[0].values.items[WIDTH - 1]};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        *values[i] = -*values[i];
        assert_memory_not_equal(whole.hash, digest_after_one_step(1, &g).hash, sizeof whole.hash);
        *values[i] = -*values[i];
    }
    gradient_close(&g);
}

/* Saved models depend on these numbers. The first is SplitMix64's published first output. */
TEST(keys_and_initial_values_never_change)
{
    assert_int_equal(random_at(0, 0), 0xe220a8397b1dcdaf);
    assert_int_equal(category_key(column_seed("c1"), span_of("68fd1e64")), 0x6cd17f0f013bfc49);
    struct schema schema = small_schema("sgd");
    struct store *store = whole_store(&schema);
    float row[WIDTH];
    sparse_table_read(store->tables[0], &(uint64_t){12345}, 1, row);
    assert_near(row[2], 0.033257484436035156, 0);
    dense_table_read(store->dense, 14999, 2, row);
    assert_near(row[0], 0.5818856954574585, 0);
    assert_near(row[1], 2, 0);
    store_destroy(store);
}

TEST(a_different_declaration_is_refused_by_field)
{
    struct schema declared = small_schema("sgd");
    struct schema offered = small_schema("sgd");
    assert_ok(schema_match(&declared, &offered, &error));
    offered.tables[0].width = 4;
    assert_fails_with(schema_match(&declared, &offered, &error), "the width of rows is 4");
    offered.tables[0] = declared.tables[0];
    offered.tables[0].rule = declared.sparse_rule;
    assert_ok(schema_match(&declared, &offered, &error));
    offered.tables[0].rule.lr = 2;
    assert_fails_with(schema_match(&declared, &offered, &error), "the lr of rows is 2");
    offered.tables[0].frozen = true;
    assert_fails_with(schema_match(&declared, &offered, &error), "rows is frozen");
    offered = small_schema("adam");
    assert_fails_with(schema_match(&declared, &offered, &error), "optimizer");
}

static void assert_same_digest(struct store *a, struct store *b)
{
    struct digest digests[] = {store_digest(a), store_digest(b)};
    assert_int_equal(digests[0].rows, digests[1].rows);
    assert_memory_equal(digests[0].hash, digests[1].hash, sizeof digests[0].hash);
}

static void take_handles(struct store *store, struct sparse_gradient *rows)
{
    static float weights[KEY_SPACE * WIDTH];
    assert_ok(ARRAY_RESERVE(&rows->handles, rows->keys.count, &error));
    sparse_table_read_handles(store->tables[0], rows->keys.items, rows->keys.count, weights,
                              &rows->handles);
}

/* Between a read and its update, other updates add rows and expire them, or the table is dropped.
 */
static void handles_change_no_result(void **state)
{
    struct schema schema = small_schema("adagrad");
    schema.retention.ttl_steps = strcmp(*state, "expiry") == 0 ? 2 : 0;
    struct store *stores[] = {whole_store(&schema), whole_store(&schema)};
    struct random random = {5, 0};
    struct gradient early = {0};
    struct gradient late = {0};
    for (int step = 0; step < 20; step++) {
        random_gradient(&random, &late);
        take_handles(stores[0], &late.tables[0]);
        assert_int_equal(late.tables[0].handles.origin != 0, schema.retention.ttl_steps == 0);
        random_gradient(&random, &early);
        for (size_t i = 0; i < COUNT_OF(stores); i++) {
            assert_ok(strcmp(*state, "recovery") != 0 || step % 3 ||
                      store_drop_rows(stores[i], &error));
            assert_ok(store_apply(stores[i], &early, gradient_mean(&early), NULL, &error));
            assert_ok(store_apply(stores[i], &late, gradient_mean(&late), NULL, &error));
        }
        assert_same_digest(stores[0], stores[1]);
    }
    gradient_close(&early);
    gradient_close(&late);
    store_destroy(stores[0]);
    store_destroy(stores[1]);
}

#define WITH(test, word)                       \
    {                                          \
#test " " word, test, NULL, NULL, word \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH(optimizers_follow_their_formulas, "sgd"),
        WITH(optimizers_follow_their_formulas, "adagrad"),
        WITH(optimizers_follow_their_formulas, "adam"),
        WITH(l2_and_the_schedule_follow_their_formulas, "all"),
        WITH(l2_and_the_schedule_follow_their_formulas, "touched"),
        cmocka_unit_test(rowwise_adagrad_keeps_one_mean_square_for_a_row),
        cmocka_unit_test(keys_that_collide_keep_their_own_rows),
        WITH(handles_change_no_result, "growth"),
        WITH(handles_change_no_result, "expiry"),
        WITH(handles_change_no_result, "recovery"),
        cmocka_unit_test(reading_stores_nothing),
        cmocka_unit_test(rows_survive_growth),
        cmocka_unit_test(the_digest_ignores_sharding_and_sees_every_weight),
        cmocka_unit_test(keys_and_initial_values_never_change),
        cmocka_unit_test(a_different_declaration_is_refused_by_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
