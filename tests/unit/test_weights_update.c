/* A model goes through seeded versions, whose rows are a function of the key and of the version
 * that last wrote them. So a reader can tell from any row whether it belongs to the version in
 * hand. */
#include <stdio.h>
#include <unistd.h>

#include "common/base/thread.h"
#include "serving/weights_update.h"
#include "tests/unit/support.h"

enum {
    KEYS = 3000,
    TABLES = 3,
    WIDTH_MAX = 5,
    LONG_ROW_VALUES = 1024, /* so that chunks reach the size of a huge page */
    VERSIONS = 60,
    READERS = 2,
    PULLED_KEYS = 200,
};

/* Most crowd into one index, so that it grows; some differ only in their middle bits, so
 * that searches are long. */
static uint64_t key_at(size_t k)
{
    return k % 50 == 0 ? (uint64_t)k << 32 : random_at(7, k) >> (k % 3 ? 6 : 0);
}

/* ---- One map ---- */

static void check_map(const struct row_map *map, const float *expected)
{
    size_t held = 0;
    for (size_t k = 0; k < KEYS; k++) {
        const float *row = NULL;
        row_map_find(map, &(uint64_t){key_at(k)}, 1, &row);
        if (expected[k] > 0) {
            assert_true(row && row[0] == expected[k] && row[1] == (float)k);
            assert_ptr_equal(row, row_map_row(map, (uint32_t)row_map_number(map, key_at(k))));
        } else {
            assert_ptr_equal(row, expected[k] < 0 && map->is_overlay ? ROW_REMOVED : NULL);
            assert_int_equal(row_map_number(map, key_at(k)), -1);
        }
        held += row != NULL;
    }
    uint64_t key;
    const float *row;
    for (struct row_cursor cursor = {0}; row_map_next(map, &cursor, &key, &row); held--) {
        assert_true(row == ROW_REMOVED || key == key_at((size_t)row[1]));
    }
    assert_int_equal(held, 0);
}

TEST(a_map_holds_what_an_array_would_and_reuses_its_rows)
{
    struct random random = {1, 0};
    for (size_t trial = 0; trial < 8; trial++) {
        struct row_map map = {.values = trial < 4 ? 2 : LONG_ROW_VALUES,
                              .is_overlay = trial & 1,
                              .has_readers = trial & 2};
        float expected[KEYS] = {0}; /* -1 for a key that has been removed */
        size_t rows = 0;
        size_t most_rows = 0;
        for (size_t round = 1; round <= 20; round++) {
            double removed_share = random_unit(&random);
            for (size_t left = random_below(&random, KEYS); left > 0; left--) {
                size_t k = random_below(&random, KEYS);
                bool removes = random_unit(&random) < removed_share;
                rows = rows + !removes - (expected[k] > 0);
                most_rows = MAX(most_rows, rows);
                expected[k] = removes ? -1 : (float)round;
                const float row[LONG_ROW_VALUES] = {expected[k], (float)k};
                assert_ok(row_map_put(&map, key_at(k), removes ? ROW_REMOVED : row, &error));
            }
            row_map_reclaim(&map);
            check_map(&map, expected);
        }
        assert_int_equal(map.numbered, most_rows);
        row_map_close(&map);
    }
}

/* ---- Versions ---- */

/* The first two share their rows, though each has keys that the other lacks. */
static struct table_spec tables[TABLES] = {
    {"wide", .width = 1}, {"deep", .width = WIDTH_MAX}, {"apart", .width = 2}};
static uint32_t groups[TABLES] = {0, 0, 1};
static struct tensor_spec tensor = {"bias", .rows = 1};

/* The version that last wrote each row, as of each version; 0 if there is no row. */
static uint8_t written[VERSIONS + 1][TABLES][KEYS];

/* Initial rows are 0. */
static float value_of(size_t version, size_t table, size_t k, size_t j)
{
    size_t writer = written[version][table][k];
    return writer ? (float)(((writer * TABLES + table) * KEYS + k) * WIDTH_MAX + j) : 0;
}

static void draw_history(struct random *random)
{
    for (size_t version = 1; version <= VERSIONS; version++) {
        double changed_share = random_unit(random) * random_unit(random);
        double removed_share = random_unit(random);
        memcpy(written[version], written[version - 1], sizeof written[0]);
        for (size_t i = 0; i < (size_t)TABLES * KEYS; i++) {
            if (random_unit(random) < changed_share) {
                written[version][i / KEYS][i % KEYS] =
                    (uint8_t)(random_unit(random) < removed_share ? 0 : version);
            }
        }
    }
}

static void write_block(struct block_file *file, struct block_header header, struct chars *payload)
{
    assert_ok(block_file_write(file, header, payload, &error));
    payload->count = 0;
}

/* Some of a delta's rows were removed and made again, so they are in both of its blocks. */
static void write_table(struct block_file *file, size_t version, uint32_t table, bool is_delta)
{
    const uint8_t *now = written[version][table];
    const uint8_t *before = written[is_delta ? version - 1 : 0][table];
    struct chars removals = {0};
    struct chars rows = {0};
    struct floats values = {0};
    for (size_t k = 0; k < KEYS; k++) {
        uint64_t key = key_at(k);
        if (now[k] != before[k] && is_delta && (!now[k] || k % 4 == 0)) {
            assert_ok(ARRAY_APPEND(&removals, &key, sizeof key, &error));
        }
        if (now[k] != before[k] && now[k]) {
            assert_ok(ARRAY_APPEND(&rows, &key, sizeof key, &error));
            for (size_t j = 0; j < tables[table].width; j++) {
                assert_ok(ARRAY_PUSH(&values, value_of(version, table, k, j), &error));
            }
        }
    }
    struct block_header header = {BLOCK_REMOVALS, table, .count = (uint32_t)(removals.count / 8)};
    write_block(file, header, &removals);
    header = (struct block_header){BLOCK_ROWS, table, .count = (uint32_t)(rows.count / 8),
                                   .values = (uint32_t)tables[table].width};
    assert_ok(ARRAY_APPEND(&rows, values.items, values.count * sizeof(float), &error));
    write_block(file, header, &rows);
    free(removals.items);
    free(rows.items);
    free(values.items);
}

/* Its one dense weight is its number. Sets `path` to the file. */
static void write_version(struct checkpoint *checkpoint, size_t version, bool is_delta,
                          char path[PATH_MAX])
{
    checkpoint->manifest.id = version;
    struct shard_name name = {checkpoint->path, version,
                              .kind = is_delta ? SHARD_DELTA : SHARD_OWN};
    struct block_file file;
    float dense = (float)version;
    assert_ok(block_file_open(&file, name, "wb", &error));
    write_block(&file, (struct block_header){BLOCK_DENSE, .count = 1, .values = 1},
                &(struct chars){(char *)&dense, .count = sizeof dense});
    for (uint32_t table = 0; table < TABLES; table++) {
        write_table(&file, version, table, is_delta);
    }
    write_block(&file, (struct block_header){.kind = BLOCK_END}, &(struct chars){0});
    assert_ok(block_file_close(&file, true, &error));
    shard_path(name, path);
}

/* Whether some keys, from `first` on, have the rows of the version that the dense weight names. */
static bool is_one_version(const struct weights *weights, size_t table, size_t first)
{
    size_t version = (size_t)weights->dense[0];
    size_t width = tables[table].width;
    uint64_t keys[PULLED_KEYS];
    float rows[PULLED_KEYS * WIDTH_MAX];
    size_t known = 0;
    for (size_t i = 0; i < PULLED_KEYS; i++) {
        keys[i] = key_at(first + i);
        known += i < UNKNOWN_IDS_RUN_MAX && written[version][table][first + i];
    }
    weights_pull(weights,
                 &(struct row_pulls){&(struct row_pull){table, keys, PULLED_KEYS, rows}, 1, 1});
    for (size_t i = 0; i < PULLED_KEYS * width; i++) {
        TRY(rows[i] == value_of(version, table, first + i / width, i % width));
    }
    struct known_keys counter = weights_known_keys(weights);
    return counter.count(counter.context, table, keys, UNKNOWN_IDS_RUN_MAX) == known;
}

static void check_version(const struct weights *weights, size_t version)
{
    assert_true(weights->dense[0] == (float)version);
    for (size_t i = 0; i < (size_t)TABLES * KEYS; i += PULLED_KEYS) {
        assert_true(is_one_version(weights, i / KEYS, i % KEYS));
    }
}

struct server {
    struct monitor monitor;
    struct weights versions[2];
    size_t users[2];
    size_t current;
    size_t reads; /* that have begun */
    size_t mixed_reads;
    bool stops;
};

static void read_until_stopped(void *context)
{
    struct server *server = context;
    monitor_enter(&server->monitor);
    while (!server->stops) {
        size_t held = server->current;
        uint64_t bits = random_at(3, server->reads++);
        server->users[held]++;
        monitor_notify_and_leave(&server->monitor);
        bool is_whole = is_one_version(&server->versions[held], bits % TABLES,
                                       (bits >> 8) % (KEYS - PULLED_KEYS));
        monitor_enter(&server->monitor);
        server->users[held]--;
        server->mixed_reads += !is_whole;
    }
    monitor_notify_and_leave(&server->monitor);
}

/* Returns the former weights once nobody uses them, and somebody has begun to use the new. */
static struct weights swap(struct server *server, struct weights next)
{
    monitor_enter(&server->monitor);
    size_t former = server->current;
    size_t reads = server->reads;
    server->current = 1 - former;
    server->versions[server->current] = next;
    while (server->users[former] > 0 || server->reads == reads) {
        monitor_wait(&server->monitor);
    }
    monitor_leave(&server->monitor);
    return server->versions[former];
}

static bool read_next(struct weights *next, const struct weights *current,
                      const struct saved_model *saved, bool is_delta)
{
    return is_delta ? weights_read_delta(next, current, &saved->checkpoint, &error)
                    : weights_read_difference(next, current, saved, &error);
}

static void update(struct server *server, struct saved_model *saved, size_t version, bool is_delta)
{
    const struct weights *current = &server->versions[server->current];
    size_t former_version = (size_t)current->dense[0];
    struct weights next;
    char path[PATH_MAX];
    write_version(&saved->checkpoint, version, is_delta, path);
    assert_ok(read_next(&next, current, saved, is_delta));

    struct weights failed;
    FILE *file = fopen(path, "ab");
    assert_true(file && fputc('x', file) == 'x' && fclose(file) == 0);
    assert_fails_with(read_next(&failed, current, saved, is_delta), "is damaged");
    weights_abandon(&failed);
    assert_int_equal(unlink(path), 0);
    check_version(current, former_version);

    struct weights former = swap(server, next);
    weights_abandon(&former);
    check_version(&next, version);
    assert_ok(weights_merge(&next, &error));
    next.overlays = NULL;
    former = swap(server, next);
    weights_free_overlays(&former);
    check_version(&next, version);
}

TEST(readers_see_one_version_through_deltas_and_rollbacks)
{
    static struct saved_model saved = {
        .is_checkpoint = true,
        .model.graph.table_groups = {groups, TABLES, TABLES},
        .checkpoint = {"/tmp/sounder-weights-XXXXXX", .manifest = {.shards = 1, .published = 1}},
        .schema = {.tables = tables, .table_count = TABLES, .tensors = &tensor, .tensor_count = 1}};
    struct random random = {2, 0};
    struct server server = {.monitor = MONITOR_INIT};
    struct thread readers[READERS] = {0};
    char path[PATH_MAX];
    draw_history(&random);
    assert_non_null(mkdtemp(saved.checkpoint.path));
    write_version(&saved.checkpoint, 1, false, path);
    assert_ok(weights_open(&server.versions[0], &saved, &error));
    assert_true(weights_can_become(&server.versions[0], &saved));
    for (size_t r = 0; r < READERS; r++) {
        assert_ok(thread_start(&readers[r], "reader", read_until_stopped, &server, &error));
    }
    for (size_t version = 2; version <= VERSIONS; version++) {
        if (version % 8 == 0) {
            update(&server, &saved, 1 + random_below(&random, VERSIONS), false);
        }
        update(&server, &saved, version, version % 8 != 0);
    }
    monitor_enter(&server.monitor);
    server.stops = true;
    monitor_leave(&server.monitor);
    for (size_t r = 0; r < READERS; r++) {
        thread_join(&readers[r]);
    }
    assert_int_equal(server.mixed_reads, 0);
    weights_close(&server.versions[server.current]);
    assert_int_equal(rmdir(saved.checkpoint.path), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_holds_what_an_array_would_and_reuses_its_rows),
        cmocka_unit_test(readers_see_one_version_through_deltas_and_rollbacks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
