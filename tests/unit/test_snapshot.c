/* A snapshot is the store at its cut, whatever happens while it is read; and a chain of deltas is
 * the same as a full save. */
#include <ftw.h>

#include "common/base/hash.h"
#include "common/checkpoint/handler.h"
#include "common/checkpoint/restore.h"
#include "tests/unit/churn.h"

enum {
    SEEDS = 12,
    WIDE = 120 /* so that a partition takes a scan many turns */
};

static void take_step(struct random *random, struct store *store, struct store *twin)
{
    struct gradient gradient = {0};
    random_step(random, store->schema.tables[0].width, &gradient);
    assert_ok(ARRAY_RESIZE(&gradient.dense, store->dense_count, &error));
    fill_random(random, gradient.dense.items, store->dense_count, 1);
    assert_ok(store_apply(store, &gradient, gradient_mean(&gradient), NULL, &error));
    assert_ok(!twin || store_apply(twin, &gradient, gradient_mean(&gradient), NULL, &error));
    gradient_close(&gradient);
}

struct contents {
    uint64_t count;
    uint64_t hash; /* in any order */
};

/* False at the end. */
static bool read_some(struct snapshot *snapshot, size_t most, struct contents *contents)
{
    for (size_t i = 0; i < most; i++) {
        const struct captured *next;
        assert_ok(snapshot_next(snapshot, &next, &error));
        if (!next) {
            return false;
        }
        contents->count++;
        contents->hash += hash_bytes(next + 1, next->bytes, next->key + next->kind);
    }
    return true;
}

static struct snapshot *cut_whole(struct store *store, enum series series)
{
    struct snapshot *snapshot =
        snapshot_create(store, (struct snapshot_request){series, .scope.whole = true}, &error);
    assert_ok(snapshot);
    return snapshot;
}

static struct contents read_all(struct snapshot *snapshot)
{
    struct contents contents = {0};
    read_some(snapshot, SIZE_MAX, &contents);
    snapshot_destroy(snapshot);
    return contents;
}

static struct store *create_wide_store(struct random *random)
{
    struct schema schema = random_schema(random);
    schema.tables[0].width = WIDE;
    schema.tensor_count = 2;
    schema.retention.memory_limit = (1300 + random_below(random, 400)) << 10;
    struct store *store = store_create(&schema, SHARD, NULL, &error);
    assert_ok(store);
    schema_close(&schema);
    return store;
}

TEST(updates_between_its_reads_do_not_show_in_a_snapshot)
{
    size_t evicting = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct random random = {seed, 0};
        struct store *store = create_wide_store(&random);
        for (int round = 0; round < 4; round++) {
            for (int step = 0; step < 5; step++) {
                take_step(&random, store, NULL);
            }
            struct contents expected = read_all(cut_whole(store, SERIES_COPIES));
            struct snapshot *first = cut_whole(store, SERIES_SAVES);
            struct contents actual = {0};
            uint64_t evicted = store_evicted(store);
            take_step(&random, store, NULL);

            /* A second series, cut while the first is being read, which is given up at times. */
            struct contents later = read_all(cut_whole(store, SERIES_COPIES));
            struct snapshot *second = cut_whole(store, SERIES_PUBLICATIONS);
            while (read_some(first, random_below(&random, 400), &actual)) {
                take_step(&random, store, NULL);
            }
            evicting += store_evicted(store) > evicted;
            snapshot_destroy(first);
            assert_memory_equal(&actual, &expected, sizeof actual);
            if (round % 2) {
                snapshot_destroy(second);
                continue;
            }
            actual = read_all(second);
            assert_memory_equal(&actual, &later, sizeof actual);
        }
        store_destroy(store);
    }
    assert_in_range(evicting, SEEDS, 4 * SEEDS);
}

struct saving_job {
    struct saving_settings saving;
    struct checkpoint_handler handler;
    struct store *store;
    struct manifest latest[2]; /* the checkpoint, and the publication */
};

static struct checkpoint_reply order(struct saving_job *job, Sounder__Order request,
                                     Sounder__Action action)
{
    struct checkpoint_reply reply = {0};
    request.action = action;
    assert_ok(checkpoint_handler_run(&job->handler, &request, job->store, &reply, &error));
    assert_string_equal(reply.failure, "");
    free(reply.manifest);
    return reply;
}

static Sounder__Order begin_save(struct saving_job *job, bool publishes, uint64_t id, bool extends)
{
    struct manifest *manifest = &job->latest[publishes];
    Sounder__Order request = SOUNDER__ORDER__INIT;
    request.id = id;
    request.publication = publishes;
    request.counts_changes = true;
    request.parent = extends ? manifest->id : 0;
    order(job, request, SOUNDER__ACTION__ACTION_CUT);
    memmove(manifest->layers + 1, manifest->layers, manifest->layer_count * sizeof(struct layer));
    manifest->layers[0] = manifest_layer(manifest, 0);
    manifest->layer_count = extends ? manifest->layer_count + 1 : 0;
    manifest->parent_id = request.parent;
    manifest->id = id;
    return request;
}

static struct store *commit_and_restore(struct saving_job *job, Sounder__Order request)
{
    order(job, request, SOUNDER__ACTION__ACTION_SYNC);
    request.manifest = manifest_format(&job->latest[request.publication], &error);
    order(job, request, SOUNDER__ACTION__ACTION_COMMIT);
    free(request.manifest);

    struct schema schema;
    static struct checkpoint checkpoint;
    assert_ok(schema_copy(&schema, &job->store->schema, &error));
    if (request.publication) {
        schema_keep_weights_only(&schema);
    }
    struct store *store = store_create(&schema, SHARD, NULL, &error);
    assert_ok(store && checkpoint_open_model(&checkpoint,
                                             request.publication ? job->saving.publish
                                                                 : job->saving.checkpoints,
                                             &error));
    assert_ok(checkpoint_restore(&checkpoint, store, &error));
    schema_close(&schema);
    return store;
}

static void assert_digest(struct store *store, struct digest expected)
{
    struct digest actual = store_digest(store);
    assert_int_equal(actual.rows, expected.rows);
    assert_memory_equal(actual.hash, expected.hash, sizeof actual.hash);
}

static void open_job(struct saving_job *job, struct random *random, const char *folder)
{
    static char checkpoints[PATH_MAX];
    static char published[PATH_MAX];
    text_format(checkpoints, sizeof checkpoints, "%s/saved", folder);
    text_format(published, sizeof published, "%s/published", folder);
    struct schema schema = random_schema(random);
    schema.retention.memory_limit *= random_below(random, 4) > 0;
    *job = (struct saving_job){{checkpoints, .keep_checkpoints = 1, .publish = published},
                               .store = store_create(&schema, SHARD, NULL, &error)};
    schema_close(&schema);
    checkpoint_handler_init(&job->handler, &job->saving, SHARD);
    for (int publishes = 0; publishes < 2; publishes++) {
        job->latest[publishes] = (struct manifest){
            .format = 1, .shards = 1, .position.slices = 1, .published = (uint64_t)publishes};
        signature_add(&job->latest[publishes].signature, "--seed", "7");
        Sounder__Order request = SOUNDER__ORDER__INIT;
        request.publication = publishes;
        order(job, request, SOUNDER__ACTION__ACTION_CLAIM);
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* The restored twin takes the steps that were taken during the save, and all after, so it must have
 * the optimizer's state, the stamps, the sketches and the rooms too. */
static void check_chain(uint64_t seed, const char *folder)
{
    static struct saving_job job;
    struct random random = {seed, 0};
    open_job(&job, &random, folder);
    struct store *twin = NULL;
    for (uint64_t id = 1; id <= 12; id++) {
        for (uint64_t steps = random_below(&random, 8); steps > 0; steps--) {
            take_step(&random, job.store, twin);
        }
        struct digest at_cut = store_digest(job.store);
        if (twin) {
            assert_digest(twin, at_cut);
            assert_int_equal(store_evicted(twin), store_evicted(job.store));
            store_destroy(twin);
        }
        Sounder__Order save = begin_save(&job, false, id, id % 7 != 1);
        Sounder__Order publication = begin_save(&job, true, id, id % 4 != 1);
        struct random replay = random;
        uint64_t meanwhile = id % 3;
        for (uint64_t step = 0; step < meanwhile; step++) {
            take_step(&random, job.store, NULL);
        }
        struct store *served = commit_and_restore(&job, publication);
        assert_digest(served, at_cut);
        store_destroy(served);
        twin = commit_and_restore(&job, save);
        assert_digest(twin, at_cut);
        for (uint64_t step = 0; step < meanwhile; step++) {
            take_step(&replay, twin, NULL);
        }
    }
    checkpoint_handler_close(&job.handler);
    store_destroy(job.store);
    store_destroy(twin);
}

TEST(a_chain_of_deltas_goes_on_like_the_store_that_wrote_it)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        char folder[] = "/tmp/sounder-snapshot-XXXXXX";
        assert_non_null(mkdtemp(folder));
        check_chain(seed, folder);
        assert_int_equal(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    }
}

TEST(a_long_list_of_removals_comes_back_whole_or_is_known_to_be_lost)
{
    for (uint64_t added = 16383; added < 70000; added += 16385) {
        struct removal_log *log = removal_log_create(60000, &error);
        for (uint64_t key = 1; key <= added; key++) {
            removal_log_add(log, (struct removal){key, 0});
        }
        uint64_t count;
        uint64_t sum = 0;
        bool is_whole = removal_log_count(log, &count);
        assert_int_equal(is_whole, added < 65537);
        while (is_whole && log->latest.count > 0) {
            for (size_t i = 0; i < log->latest.count; i++) {
                sum += log->latest.items[i].key;
            }
            assert_ok(removal_log_read_more(log, &error));
        }
        assert_true(!is_whole || (count == added && sum == added * (added + 1) / 2));
        removal_log_destroy(log);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(updates_between_its_reads_do_not_show_in_a_snapshot),
        cmocka_unit_test(a_chain_of_deltas_goes_on_like_the_store_that_wrote_it),
        cmocka_unit_test(a_long_list_of_removals_comes_back_whole_or_is_known_to_be_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
