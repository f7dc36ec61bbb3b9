/* Tables with rules of their own, and frozen ones: in a store, in geo mode, and in saved files. */
#include <unistd.h>

#include "common/checkpoint/export.h"
#include "common/checkpoint/file_format.h"
#include "common/checkpoint/restore.h"
#include "common/checkpoint/shard_file.h"
#include "common/cluster/declaration.h"
#include "common/store/sparse_table_saving.h"
#include "serving/mapped_model.h"
#include "tests/unit/gradients.h"
#include "trainer/client/local.h"
#include "trainer/comm/geo.h"

enum {
    TABLES = 11, /* more than the first format holds */
    FROZEN = 1,  /* one table's place */
    LOADED = 100,
    STEPS = 12,
    VALUES_MAX = KEY_SPACE * TABLES
};

static uint64_t keys[KEY_SPACE];

/* Table t is t + 1 wide. With `all_rows`, SGD decays lazily and Adam sweeps. */
static struct schema mixed_schema(bool for_geo)
{
    const struct update_rule rules[TABLES] = {
        [2] = {optimizer_find("sgd"), .lr = 0.3},
        {optimizer_find("adam"), .lr = 0.01, .weight_decay = 0.1},
        {optimizer_find("rowwise-adagrad"), .lr = 0.2},
        {optimizer_find("momentum"), .lr = 0.05, .momentum = 0.8},
        {optimizer_find(for_geo ? "adagrad" : "ftrl"), .lr = 0.1, .ftrl_l1 = 0.01, .ftrl_beta = 1},
        {optimizer_find("adam"), .lr = 0.02, .l2 = 0.1, .all_rows = !for_geo},
        {optimizer_find("adagrad"), .lr = 0.7},
        {optimizer_find("sgd"), .lr = 0.2, .l2 = 0.1, .all_rows = !for_geo},
        {optimizer_find("sgd"), .lr = 0.4, .l2 = 0.2, .all_rows = !for_geo}};
    struct schema schema = {.seed = 3,
                            .dense_rule = {optimizer_find("sgd"), .lr = 1},
                            .sparse_rule = {optimizer_find("sgd"), 0.1, 0.3, !for_geo},
                            .schedule = {.decay_steps = 5, .decay_rate = 0.5},
                            .batches_per_step = 1};
    for (size_t t = 0; t < TABLES; t++) {
        struct table_spec table = {"", t + 1, {0, 1}, rules[t], .frozen = t == FROZEN};
        text_format(table.name, sizeof table.name, "t%zu", t);
        assert_ok(schema_add_table(&schema, table, &error));
    }
    assert_ok(schema_check(&schema, &error));
    return schema;
}

static struct store *open_shard(const struct schema *schema, struct shard shard)
{
    struct store *store = store_create(schema, shard, NULL, &error);
    assert_ok(store);
    return store;
}

/* Gives each of the first keys that the shard has a row of sevens. */
static void load_frozen(struct store *store)
{
    float sevens[LOADED * (FROZEN + 1)];
    for (size_t i = 0; i < COUNT_OF(sevens); i++) {
        sevens[i] = 7;
    }
    struct range own = shard_keys(store->shard, keys, LOADED);
    assert_ok(sparse_table_write(store->tables[FROZEN], keys + own.begin, own.end - own.begin,
                                 sevens, &error));
}

/* The last keys are never trained. */
static void make_gradient(struct gradient *gradient, uint64_t step, struct shard shard)
{
    assert_ok(gradient_size_tables(gradient, TABLES, &error));
    gradient_clear(gradient);
    gradient->examples = 2;
    struct range own = shard_keys(shard, keys, KEY_SPACE - 10);
    for (size_t t = 0; t < TABLES; t++) {
        for (size_t n = own.begin; t != FROZEN && n < own.end; n++) {
            struct random random = {(step * TABLES + t) * KEY_SPACE + n, 0};
            float row[TABLES];
            fill_random(&random, row, t + 1, 1);
            if (random_below(&random, 3) == 0) {
                assert_ok(ARRAY_PUSH(&gradient->tables[t].keys, keys[n], &error));
                assert_ok(ARRAY_APPEND(&gradient->tables[t].values, row, t + 1, &error));
            }
        }
    }
}

static void train(struct store *store, uint64_t first_step, uint64_t end)
{
    struct gradient gradient = {0};
    for (uint64_t step = first_step; step < end; step++) {
        make_gradient(&gradient, step, store->shard);
        assert_ok(store_apply(store, &gradient, gradient_mean(&gradient), NULL, &error));
    }
    gradient_close(&gradient);
}

/* The result lasts until the second call after this one. */
static const float *read_all(struct store *store, size_t table)
{
    static float rows[2][VALUES_MAX];
    static size_t calls;
    float *own = rows[calls++ % 2];
    sparse_table_read(store->tables[table], keys, KEY_SPACE, own);
    return own;
}

static size_t bytes_of(size_t table)
{
    return KEY_SPACE * (table + 1) * sizeof(float);
}

TEST(a_table_with_its_own_rule_has_the_bits_of_a_model_of_it_alone)
{
    struct schema schema = mixed_schema(false);
    schema.retention.ttl_steps = 4;
    struct store *mixed = open_shard(&schema, (struct shard){0, 1});
    train(mixed, 0, STEPS);
    struct gradient gradient = {0};
    for (size_t t = 0; t < TABLES; t += t + 1 == FROZEN ? 2 : 1) {
        struct schema single = schema;
        single.sparse_rule = *schema_table_rule(&schema, t);
        single.tables = &(struct table_spec){.width = t + 1, .initializer = {0, 1}};
        single.table_count = 1;
        memcpy(single.tables->name, schema.tables[t].name, NAME_BYTES);
        struct store *alone = open_shard(&single, (struct shard){0, 1});
        for (uint64_t step = 0; step < STEPS; step++) {
            make_gradient(&gradient, step, alone->shard);
            struct gradient own = {2, .tables = &gradient.tables[t], .table_count = 1};
            assert_ok(store_apply(alone, &own, gradient_mean(&own), NULL, &error));
        }
        assert_memory_equal(read_all(mixed, t), read_all(alone, 0), bytes_of(t));
        store_destroy(alone);
    }
    gradient_close(&gradient);
    store_destroy(mixed);
    schema_close(&schema);
}

TEST(a_frozen_table_keeps_what_was_loaded_and_refuses_a_push)
{
    struct schema schema = mixed_schema(false);
    schema.retention = (struct retention){2, 16 << 10, .ttl_steps = 2, .memory_limit = 1 << 30};
    struct store *store = open_shard(&schema, (struct shard){0, 1});
    assert_int_equal(sparse_table_row_values(store->tables[FROZEN]), FROZEN + 1);
    load_frozen(store);
    const float *before = read_all(store, FROZEN);
    assert_true(before[0] == 7 && fabsf(before[LOADED * (FROZEN + 1)]) <= 1);
    train(store, 0, STEPS);
    assert_memory_equal(read_all(store, FROZEN), before, bytes_of(FROZEN));

    struct gradient gradient = {0};
    make_gradient(&gradient, STEPS, store->shard);
    assert_ok(ARRAY_PUSH(&gradient.tables[FROZEN].keys, keys[0], &error));
    assert_ok(ARRAY_APPEND(&gradient.tables[FROZEN].values, before, FROZEN + 1, &error));
    struct digest digest = store_digest(store);
    assert_fails_with(store_apply(store, &gradient, gradient_mean(&gradient), NULL, &error),
                      "t1 is frozen");
    assert_memory_equal(store_digest(store).hash, digest.hash, sizeof digest.hash);
    gradient_close(&gradient);
    store_destroy(store);
    schema_close(&schema);
}

TEST(a_frozen_table_that_does_not_fit_is_refused_and_loses_nothing)
{
    struct schema schema = small_schema("adam");
    schema.tensor_count = 0;
    schema.tables[0].frozen = true;
    schema.retention.memory_limit = 64 << 10;
    struct store *store = open_shard(&schema, (struct shard){0, PARTITIONS});
    uint64_t key = 0;
    while (key < 10000 &&
           sparse_table_write(store->tables[0], &key, 1, (float[WIDTH]){0}, &error)) {
        key++;
    }
    assert_non_null(strstr(error.message, "rows does not fit in --memory-limit"));
    assert_in_range(key, 1000, schema.retention.memory_limit / (8 + WIDTH * sizeof(float)));
    assert_int_equal(store_digest(store).rows, key);
    store_destroy(store);
}

TEST(a_memory_limit_is_shared_out_in_proportion)
{
    struct table_spec tables[] = {
        {.name = "small"}, {"half", .memory_share = 500000}, {"large", .memory_share = 1000000}};
    struct schema schema = {.dense_rule.optimizer = optimizer_find("sgd"),
                            .retention.memory_limit = 1 << 30,
                            .tables = tables,
                            .table_count = COUNT_OF(tables)};
    const size_t row_values[] = {17, 17, 17};
    struct quota shared[COUNT_OF(tables)];
    struct quota equal[COUNT_OF(tables)];
    assert_ok(retention_find_quotas(&schema, (struct shard){0, 1}, row_values, shared, &error));
    tables[1].memory_share = tables[2].memory_share = 0;
    assert_ok(retention_find_quotas(&schema, (struct shard){0, 1}, row_values, equal, &error));
    assert_int_equal(shared[0].rows * PARTITIONS, 98304);
    assert_int_equal(shared[1].rows, shared[2].rows / 2);
    assert_int_equal(equal[0].rows, equal[2].rows);
    assert_near(shared[0].rows + shared[1].rows + shared[2].rows, 3.0 * equal[0].rows,
                0.3 * equal[0].rows);
}

TEST(rules_survive_the_wire_and_a_bad_one_is_named)
{
    struct schema schema = mixed_schema(false);
    struct declaration declaration;
    struct schema read;
    assert_ok(declaration_init(&declaration, &schema, &error));
    assert_ok(declaration_to_schema(&declaration.message, &read, &error));
    assert_ok(schema_match(&schema, &read, &error));
    assert_fails_with(schema_share_for_geo(&read, &error), "ftrl, which the table t6 has");
    schema.tables[3].rule.lr = -1;
    assert_fails_with(schema_check(&schema, &error), "the table t3: the rate");
    declaration_close(&declaration);
    schema_close(&read);
    schema_close(&schema);
}

/* With one trainer, geo differs from a plain store only by the rounding of its differences. */
TEST(geo_follows_each_rule_and_pushes_nothing_for_a_frozen_table)
{
    struct schema schema = mixed_schema(true);
    struct schema for_servers;
    assert_ok(schema_copy(&for_servers, &schema, &error));
    assert_ok(schema_share_for_geo(&for_servers, &error));
    struct store *plain = open_shard(&schema, (struct shard){0, 1});
    struct local shared = local_borrow(open_shard(&for_servers, (struct shard){0, 1}));
    shared.client.meter = &(struct meter){0};
    load_frozen(plain);
    load_frozen(shared.store);
    train(plain, 0, STEPS);
    struct communicator_settings settings = {.geo_steps = 5, .geo_cache_rows = 1000000};
    struct client *geo =
        geo_create(&settings, &schema, &shared.client, (struct geo_pace){0, 1, 1}, &error);
    assert_ok(geo);
    geo_follow_window(geo, 1, false);
    struct push push = {0};
    for (uint64_t step = 0; step < STEPS; step++) {
        static float rows[VALUES_MAX];
        make_gradient(&push.gradient, step, plain->shard);
        push.scaling = gradient_mean(&push.gradient);
        struct row_pull pull = {FROZEN, keys, KEY_SPACE, rows};
        struct exchange exchange = {
            .pushes = &(struct push *){&push}, .push_count = 1, .pulls = {&pull, 1, 1}};
        assert_ok(client_exchange(geo, &exchange, &error));
        assert_memory_equal(rows, read_all(plain, FROZEN), bytes_of(FROZEN));
    }
    assert_ok(geo_flush(geo, &error));
    for (size_t t = 0; t < TABLES; t++) {
        const float *actual = read_all(shared.store, t);
        const float *expected = read_all(plain, t);
        for (size_t i = 0; i < KEY_SPACE * (t + 1); i++) {
            assert_near(actual[i], expected[i], 1e-5);
        }
    }
    client_destroy(geo);
    gradient_close(&push.gradient);
    store_destroy(shared.store);
    store_destroy(plain);
    schema_close(&for_servers);
    schema_close(&schema);
}

static void save_on_two_shards(struct checkpoint *checkpoint, const struct schema *schema)
{
    checkpoint->manifest.format = file_format_for(schema, false);
    checkpoint->manifest.shards = 2;
    signature_add(&checkpoint->manifest.signature, "--seed", "3");
    for (uint32_t index = 0; index < 2; index++) {
        struct store *store = open_shard(schema, (struct shard){index, 2});
        load_frozen(store);
        train(store, 0, STEPS);
        struct shard_name name = {checkpoint->path, .index = index};
        assert_ok(shard_file_write(name, store, &error));
        store_destroy(store);
    }
}

static void check_export(const struct checkpoint *checkpoint, struct store *expected)
{
    static struct saved_model saved;
    saved.path = "export";
    saved.schema = expected->schema;
    struct mapped_model mapped;
    assert_ok(export_write(checkpoint, &saved.schema, "", saved.path, &error));
    assert_ok(safetensors_open(&saved.file, saved.path, &error));
    assert_ok(export_describe(saved.file.metadata, &saved.facts, &error));
    assert_string_equal(json_string_value(json_object_get(saved.file.metadata, "sounder_export")),
                        "2");
    assert_ok(mapped_model_open(&mapped, &saved, &error));
    for (size_t t = 0; t < TABLES; t++) {
        static float rows[VALUES_MAX];
        struct row_pull pull = {t, keys, KEY_SPACE, rows};
        mapped_model_pull(&mapped, &(struct row_pulls){&pull, 1, 1});
        assert_memory_equal(rows, read_all(expected, t), bytes_of(t));
    }
    mapped_model_close(&mapped);
    safetensors_close(&saved.file);
}

TEST(every_rule_is_exported_and_goes_on_from_a_checkpoint_on_other_shards)
{
    static struct checkpoint checkpoint = {.path = "."};
    char folder[] = "/tmp/sounder-table-rules-XXXXXX";
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    struct schema schema = mixed_schema(false);
    struct store *steady = open_shard(&schema, (struct shard){0, 1});
    load_frozen(steady);
    train(steady, 0, STEPS);
    save_on_two_shards(&checkpoint, &schema);
    check_export(&checkpoint, steady);

    train(steady, STEPS, 2 * STEPS);
    struct digest total = {0};
    for (uint32_t index = 0; index < 3; index++) {
        struct store *store = open_shard(&schema, (struct shard){index, 3});
        assert_ok(checkpoint_restore(&checkpoint, store, &error));
        train(store, STEPS, 2 * STEPS);
        struct digest digest = store_digest(store);
        digest_merge(&total, &digest);
        store_destroy(store);
    }
    assert_memory_equal(total.hash, store_digest(steady).hash, sizeof total.hash);

    schema.tables[3].frozen = true;
    struct store *other = open_shard(&schema, (struct shard){0, 1});
    assert_fails_with(checkpoint_restore(&checkpoint, other, &error),
                      "t3 was saved with 12 values");
    store_destroy(other);
    store_destroy(steady);
    schema_close(&schema);
    assert_int_equal(unlink("shard-0") | unlink("shard-1") | unlink("export") | rmdir(folder), 0);
}

int main(void)
{
    for (size_t n = 0; n < KEY_SPACE; n++) {
        keys[n] = nth_key(n);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_with_its_own_rule_has_the_bits_of_a_model_of_it_alone),
        cmocka_unit_test(a_frozen_table_keeps_what_was_loaded_and_refuses_a_push),
        cmocka_unit_test(a_frozen_table_that_does_not_fit_is_refused_and_loses_nothing),
        cmocka_unit_test(a_memory_limit_is_shared_out_in_proportion),
        cmocka_unit_test(rules_survive_the_wire_and_a_bad_one_is_named),
        cmocka_unit_test(geo_follows_each_rule_and_pushes_nothing_for_a_frozen_table),
        cmocka_unit_test(every_rule_is_exported_and_goes_on_from_a_checkpoint_on_other_shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
