/* An interval is the time between two pushes. A row is pulled when it is first used in an interval,
 * and its note keeps that value (its base) and the interval's number. So only the rows of the
 * current interval can differ from their base, and an older row is never read stale. What the cache
 * keeps across intervals is the optimizer's state, and the rows of frozen tables, which are pulled
 * once and never pushed. */
#include "trainer/comm/geo.h"

#include <inttypes.h>
#include <string.h>

#include "common/data/dedup.h"
#include "trainer/client/local.h"

struct row_pointers ARRAY_OF(float *);

/* One table's rows of the current interval, in the order of their first use. */
struct touched {
    struct id_group ids;
    struct row_pointers rows;
    size_t pulled; /* the rest are yet to be */
    struct floats incoming;
};

struct geo {
    struct client client;
    const struct communicator_settings *settings;
    struct client *shared;
    pthread_mutex_t lock; /* guards the rest, and `shared` */
    struct geo_pace pace;
    struct store *store;
    struct floats dense_base;
    struct touched *touched; /* by table */
    uint32_t interval;       /* from 1; a new row's note says 0 */
    uint64_t batches;        /* in this interval */
    uint64_t cached_rows;
    atomic_uint_fast64_t concurrent; /* trainers whose intervals overlap */
    atomic_bool takes_turns;
    struct row_pointers found;
    struct dedup dedup;
    struct push push;
    struct exchange fetch;
    bool broken; /* an exchange failed half way, so every later one fails too */
    struct error failure;
};

static size_t width_of(const struct geo *geo, size_t table)
{
    return geo->store->schema.tables[table].width;
}

static float *base_of(const struct geo *geo, size_t table, float *row)
{
    return row + sparse_table_extra_offset(geo->store->tables[table]);
}

/* Adds to the interval those of the keys that are not in it yet, and asks for their rows. */
static bool touch(struct geo *geo, size_t table, const uint64_t *keys, size_t count,
                  struct error *error)
{
    struct touched *touched = &geo->touched[table];
    size_t width = width_of(geo, table);
    bool frozen = geo->store->schema.tables[table].frozen;
    TRY(ARRAY_RESERVE(&geo->found, count, error));
    TRY(sparse_table_open_rows(geo->store->tables[table], keys, count, geo->found.items, error));
    for (size_t i = 0; i < count; i++) {
        float *stamp = base_of(geo, table, geo->found.items[i]) + width;
        uint32_t interval;
        memcpy(&interval, stamp, sizeof interval);
        memcpy(stamp, &geo->interval, sizeof interval);
        geo->cached_rows += interval == 0;
        if (frozen ? interval == 0 : interval != geo->interval) {
            TRY(ARRAY_PUSH(&touched->ids.keys, keys[i], error));
            TRY(ARRAY_PUSH(&touched->rows, geo->found.items[i], error));
        }
    }
    size_t missing = touched->rows.count - touched->pulled;
    if (missing == 0) {
        return true;
    }
    TRY(ARRAY_RESERVE(&touched->incoming, missing * width, error));
    return ARRAY_PUSH(&geo->fetch.pulls,
                      ((struct row_pull){table, touched->ids.keys.items + touched->pulled, missing,
                                         touched->incoming.items}),
                      error);
}

/* Pulls the rows that touch() asked for, at most one list for each table. */
static bool fetch_touched(struct geo *geo, struct error *error)
{
    if (geo->fetch.pulls.count > 0) {
        TRY(client_exchange(geo->shared, &geo->fetch, error));
    }
    geo->fetch.pulls.count = 0;
    for (size_t t = 0; t < geo->store->schema.table_count; t++) {
        struct touched *touched = &geo->touched[t];
        size_t width = width_of(geo, t);
        for (size_t i = 0; touched->pulled < touched->rows.count; i++) {
            float *row = touched->rows.items[touched->pulled++];
            memcpy(row, touched->incoming.items + i * width, width * sizeof(float));
            memcpy(base_of(geo, t, row), row, width * sizeof(float));
        }
    }
    return true;
}

/* The servers subtract what they are pushed, so a change goes out as base - local. */
static bool collect_changes(struct geo *geo, size_t table, struct error *error)
{
    struct touched *touched = &geo->touched[table];
    struct sparse_gradient *out = &geo->push.gradient.tables[table];
    size_t width = width_of(geo, table);
    TRY(dedup_group(&geo->dedup, &touched->ids, error));
    TRY(ARRAY_RESIZE(&out->values, touched->rows.count * width, error));
    SWAP(struct keys, out->keys, touched->ids.distinct);
    for (size_t i = 0; i < touched->rows.count; i++) {
        float *row = touched->rows.items[i];
        const float *base = base_of(geo, table, row);
        for (size_t j = 0; j < width; j++) {
            out->values.items[touched->ids.index.items[i] * width + j] = base[j] - row[j];
        }
    }
    return true;
}

/* With no changes to push, it only takes in the dense weights. */
static bool exchange_dense(struct geo *geo, size_t push_count, struct error *error)
{
    struct exchange exchange = {.pushes = &(struct push *){&geo->push},
                                .push_count = push_count,
                                .dense = geo->dense_base.items};
    TRY(client_exchange(geo->shared, &exchange, error));
    dense_table_write(geo->store->dense, 0, geo->dense_base.count, geo->dense_base.items);
    geo->push.gradient.version = exchange.version;
    return true;
}

static bool begin_interval(struct geo *geo, size_t push_count, struct error *error)
{
    TRY(exchange_dense(geo, push_count, error));
    geo->interval++;
    geo->batches = 0;
    if (geo->cached_rows < geo->settings->geo_cache_rows) {
        return true;
    }
    geo->cached_rows = 0;
    return store_drop_rows(geo->store, error);
}

/* A sum of changes could take a variance below 0, so a statistic goes out whole, and the latest one
 * counts. */
static void collect_dense_changes(const struct geo *geo, uint64_t concurrent, float *changes)
{
    const struct schema *schema = &geo->store->schema;
    dense_table_read(geo->store->dense, 0, geo->dense_base.count, changes);
    for (size_t t = 0, i = 0; t < schema->tensor_count; t++) {
        bool whole = schema->tensors[t].kind == TENSOR_STATISTIC;
        for (size_t end = i + tensor_size(&schema->tensors[t]); i < end; i++) {
            changes[i] =
                whole ? changes[i] * (float)concurrent : geo->dense_base.items[i] - changes[i];
        }
    }
}

static bool end_interval(struct geo *geo, struct error *error)
{
    struct gradient *changes = &geo->push.gradient;
    TRY(ARRAY_RESIZE(&changes->dense, geo->dense_base.count, error));
    uint64_t concurrent = geo->concurrent;
    collect_dense_changes(geo, concurrent, changes->dense.items);
    TRY(gradient_size_tables(changes, geo->store->schema.table_count, error));
    for (size_t t = 0; t < geo->store->schema.table_count; t++) {
        if (!geo->store->schema.tables[t].frozen) {
            TRY(collect_changes(geo, t, error));
        }
        struct touched *touched = &geo->touched[t];
        touched->ids.keys.count = 0;
        touched->rows.count = 0;
        touched->pulled = 0;
    }
    geo->push.scaling =
        (struct scaling){.factor = 1 / (double)concurrent, .means = 1, .batches = geo->batches};
    bool ok = (gradient_is_finite(changes) ||
               FAIL(error, STATUS_INVALID, "step %" PRIu64 ": a weight is not finite" DIVERGED,
                    geo->store->batches / geo->pace.batches)) &&
              begin_interval(geo, 1, error);
    changes->examples = 0;
    return ok;
}

/* A batch's rows may have been read in the interval before the one that its gradient arrives in. */
static bool apply(struct geo *geo, struct push *push, struct error *error)
{
    for (size_t t = 0; t < push->gradient.table_count; t++) {
        const struct keys *keys = &push->gradient.tables[t].keys;
        TRY(touch(geo, t, keys->items, keys->count, error));
    }
    geo->batches += push->scaling.batches;
    geo->push.gradient.examples += MAX(push->gradient.examples, 1);
    bool due = geo->batches >= geo->settings->geo_steps ||
               geo->cached_rows >= geo->settings->geo_cache_rows;
    TRY(fetch_touched(geo, error));
    struct scaling scaling = push->scaling;
    scaling.batches *= geo->pace.steps;
    TRY(store_apply(geo->store, &push->gradient, scaling, NULL, error));
    return !due || end_interval(geo, error);
}

/* The caller holds the lock. */
static bool exchange_with_copy(struct geo *geo, const struct exchange *exchange,
                               struct error *error)
{
    if (geo->broken) {
        *error = geo->failure;
        return false;
    }
    if (exchange->push_count > 0) {
        TRY(apply(geo, exchange->pushes[0], error));
    } else if (exchange->dense && geo->batches == 0 && geo->takes_turns) {
        TRY(exchange_dense(geo, 0, error));
    }
    struct exchange reads = {.pulls = exchange->pulls, .dense = exchange->dense};
    for (size_t i = 0; i < reads.pulls.count; i++) {
        const struct row_pull *pull = &reads.pulls.items[i];
        TRY(touch(geo, pull->table, pull->keys, pull->count, error));
    }
    TRY(fetch_touched(geo, error));
    return local_exchange(geo->store, &reads, error);
}

static bool receive(struct client *client, struct exchange *exchange, struct error *error)
{
    struct geo *geo = (struct geo *)client;
    pthread_mutex_lock(&geo->lock);
    bool ok = exchange_with_copy(geo, exchange, error);
    if (!ok) {
        geo->broken = true;
        geo->failure = *error;
    }
    pthread_mutex_unlock(&geo->lock);
    return ok;
}

bool geo_flush(struct client *client, struct error *error)
{
    struct geo *geo = (struct geo *)client;
    pthread_mutex_lock(&geo->lock);
    bool ok = geo->batches == 0 || end_interval(geo, error);
    pthread_mutex_unlock(&geo->lock);
    return ok;
}

void geo_scale_rates(struct client *client, double scale)
{
    ((struct geo *)client)->store->rate_scale = scale;
}

void geo_follow_window(struct client *client, uint64_t concurrent, bool takes_turns)
{
    struct geo *geo = (struct geo *)client;
    geo->concurrent = concurrent;
    geo->takes_turns = takes_turns;
}

bool geo_is_flushed(struct client *client)
{
    struct geo *geo = (struct geo *)client;
    pthread_mutex_lock(&geo->lock);
    bool flushed = geo->batches == 0;
    pthread_mutex_unlock(&geo->lock);
    return flushed;
}

static void destroy(struct client *client)
{
    struct geo *geo = (struct geo *)client;
    for (size_t t = 0; geo->store && t < geo->store->schema.table_count; t++) {
        id_group_close(&geo->touched[t].ids);
        free(geo->touched[t].rows.items);
        free(geo->touched[t].incoming.items);
    }
    free(geo->touched);
    store_destroy(geo->store);
    gradient_close(&geo->push.gradient);
    dedup_close(&geo->dedup);
    free(geo->dense_base.items);
    free(geo->found.items);
    free(geo->fetch.pulls.items);
    free(geo);
}

/* A row's note is its base and the number of its interval. */
static struct store *create_copy(const struct schema *schema, struct geo_pace pace,
                                 struct error *error)
{
    size_t *extra_values = allocate(schema->table_count, sizeof *extra_values, error);
    if (!extra_values) {
        return NULL;
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        extra_values[t] = schema->tables[t].width + 1;
    }
    struct schema own = *schema;
    own.batches_per_step = pace.batches;
    own.retention = (struct retention){0};
    struct store *store = store_create(&own, (struct shard){0, 1}, extra_values, error);
    free(extra_values);
    return store;
}

struct client *geo_create(const struct communicator_settings *settings, const struct schema *schema,
                          struct client *shared, struct geo_pace pace, struct error *error)
{
    static const struct client_ops OPS = {.receive = receive, .destroy = destroy};
    struct geo *geo = allocate(1, sizeof *geo, error);
    if (!geo) {
        return NULL;
    }
    *geo = (struct geo){{&OPS, shared->meter, 0},
                        settings,
                        shared,
                        PTHREAD_MUTEX_INITIALIZER,
                        .pace = pace,
                        .touched = allocate(schema->table_count, sizeof(struct touched), error)};
    geo->store = geo->touched ? create_copy(schema, pace, error) : NULL;
    if (!geo->store || !ARRAY_RESIZE(&geo->dense_base, geo->store->dense_count, error) ||
        !begin_interval(geo, 0, error)) {
        destroy(&geo->client);
        return NULL;
    }
    geo->store->batches =
        schema->schedule.first_step * pace.batches + pace.batches_done * pace.steps;
    return &geo->client;
}
