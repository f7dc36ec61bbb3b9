/* The reader scans the dense blocks and then each partition, a little under each hold of a lock. An
 * update that comes to a row before the scan does puts the row's old values in a queue, and the
 * reader takes turns between the two. So a row is copied once either way, no copy is kept for
 * longer than the disk takes, and the memory is two queues whatever the size of the model.
 *
 * An update may wait for room in the queue while it holds a lock that the scan wants. The reader
 * therefore waits for a lock only briefly, and looks at the queue in between. */
#include "common/store/snapshot.h"

#include <assert.h>
#include <sched.h>

#include "common/base/sort.h"
#include "common/base/watch.h"
#include "common/store/sparse_table_saving.h"

enum {
    QUEUE_BYTES = 32 << 20,
    LIMITED_QUEUE_BYTES = 4 << 20, /* so that it fits in the allowance beside --memory-limit */
    SCANNED_BYTES = 256 << 10,
    SAMPLED_ROWS = 2048, /* of a table */
};

struct snapshot {
    struct store *store;
    enum series series;
    const atomic_bool *cancelled;
    struct capture capture;
    struct snapshot_counters counters;
    struct doubles log_decays;
    struct removal_log *removals; /* NULL once they have been read */
    struct chars rooms;

    size_t next_block;
    size_t table;
    size_t partition;
    struct row_scan scan;
    enum {
        SCANNING,
        GIVING_ROOMS,
        ENDED
    } stage;

    struct chars scanned;
    struct chars taken; /* from the queue */
    const char *reading;
    struct ARRAY_OF(int64_t) order; /* each has a group in its high half, and an offset */
    size_t next;
};

static bool note_state(struct snapshot *snapshot, struct error *error)
{
    struct store *store = snapshot->store;
    struct range own = shard_range(store->shard, PARTITIONS);
    bool has_rooms = store->schema.retention.memory_limit && !snapshot->capture.scope.weights_only;
    for (size_t t = 0; t < store->schema.table_count; t++) {
        TRY(ARRAY_PUSH(&snapshot->log_decays, sparse_table_log_decay(store->tables[t]), error));
        for (uint64_t p = own.begin; has_rooms && p < own.end; p++) {
            uint32_t room = sparse_table_room(store->tables[t], p);
            struct captured head = {CAPTURED_ROOM, true, (uint16_t)t, 0, p << 56 | room};
            TRY(room == 0 || ARRAY_APPEND(&snapshot->rooms, &head, sizeof head, error));
        }
    }
    snapshot->counters =
        (struct snapshot_counters){store->batches, store->dense_updates, store->sparse_updates,
                                   store_evicted(store), snapshot->log_decays.items};
    return true;
}

static void free_snapshot(struct snapshot *snapshot)
{
    removal_log_destroy(snapshot->removals);
    free(snapshot->capture.queue.items);
    free(snapshot->log_decays.items);
    free(snapshot->rooms.items);
    free(snapshot->scanned.items);
    free(snapshot->taken.items);
    free(snapshot->order.items);
    free(snapshot);
}

/* Untouched, the queues take no memory. */
static bool prepare(struct snapshot *snapshot, struct snapshot_request request, struct error *error)
{
    struct store *store = snapshot->store;
    struct series_state *state = &store->changes.series[request.series];
    size_t queue_bytes = store->schema.retention.memory_limit ? LIMITED_QUEUE_BYTES : QUEUE_BYTES;
    snapshot->capture =
        (struct capture){request.scope,
                         (uint32_t)(store->batches / store->schema.batches_per_step),
                         state->baseline_step,
                         state->knows_baseline_step,
                         request.series == SERIES_PUBLICATIONS ? "publication" : "save",
                         queue_bytes,
                         .monitor = MONITOR_INIT};
    TRY(ARRAY_RESERVE(&snapshot->capture.queue, queue_bytes, error));
    TRY(ARRAY_RESERVE(&snapshot->taken, queue_bytes, error));
    TRY(note_state(snapshot, error));
    if (request.scope.changes) {
        assert(state->removals);
        SWAP(struct removal_log *, snapshot->removals, state->removals);
    }
    return store_count_changes(store, request.series, request.baseline_id, error);
}

struct snapshot *snapshot_create(struct store *store, struct snapshot_request request,
                                 struct error *error)
{
    struct snapshot *snapshot = allocate(1, sizeof *snapshot, error);
    if (!snapshot) {
        return NULL;
    }
    struct range own = shard_range(store->shard, PARTITIONS);
    *snapshot = (struct snapshot){store, request.series, request.cancelled, .partition = own.begin};
    if (!prepare(snapshot, request, error)) {
        free_snapshot(snapshot);
        return NULL;
    }
    struct series_state *state = &store->changes.series[request.series];
    state->capture = &snapshot->capture;
    state->baseline_step = snapshot->capture.step;
    state->knows_baseline_step = true;
    store->changes.parities ^= mark_parity(request.series);
    for (size_t t = 0; t < store->schema.table_count; t++) {
        sparse_table_begin_scan(store->tables[t], request.series, own);
    }
    return snapshot;
}

const struct store *snapshot_store(const struct snapshot *snapshot)
{
    return snapshot->store;
}

const struct snapshot_counters *snapshot_counters(const struct snapshot *snapshot)
{
    return &snapshot->counters;
}

/* Adds a little to `scanned`. False once the whole store has been. */
static bool scan_on(struct snapshot *snapshot)
{
    struct store *store = snapshot->store;
    if (snapshot->next_block < howmany(store->dense_count, DENSE_BLOCK_VALUES)) {
        snapshot->next_block += dense_table_scan(store->dense, snapshot->series,
                                                 snapshot->next_block, &snapshot->scanned);
        return true;
    }
    TRY(snapshot->table < store->schema.table_count);
    if (sparse_table_scan(store->tables[snapshot->table], snapshot->series, snapshot->partition,
                          &snapshot->scan, &snapshot->scanned)) {
        struct range own = shard_range(store->shard, PARTITIONS);
        snapshot->scan = (struct row_scan){0};
        if (++snapshot->partition == own.end) {
            snapshot->partition = own.begin;
            snapshot->table++;
        }
    }
    return true;
}

double snapshot_destroy(struct snapshot *snapshot)
{
    if (!snapshot) {
        return 0;
    }
    capture_discard(&snapshot->capture);
    while (scan_on(snapshot)) {
        snapshot->scanned.count = 0;
        watch_note_progress();
    }
    double waited_s = snapshot->capture.waited_s;
    free_snapshot(snapshot);
    return waited_s;
}

/* Puts a buffer's values in runs of one kind, table and partition. */
static bool read_from(struct snapshot *snapshot, const struct chars *buffer, struct error *error)
{
    bool is_sorted = true;
    int64_t previous = 0;
    snapshot->reading = buffer->items;
    snapshot->order.count = snapshot->next = 0;
    for (size_t at = 0; at < buffer->count;) {
        const struct captured *captured = (const void *)(buffer->items + at);
        int64_t group = (int64_t)captured->kind << 24 | captured->table << 8 |
                        (int64_t)key_partition(captured->key);
        is_sorted &= group >= previous;
        previous = group;
        TRY(ARRAY_PUSH(&snapshot->order, group << 32 | (int64_t)at, error));
        at += captured_size(captured);
    }
    if (!is_sorted) {
        sort_in_place(snapshot->order.items, snapshot->order.count);
    }
    return true;
}

static bool read_removals(struct snapshot *snapshot, struct error *error)
{
    struct removal_log *log = snapshot->removals;
    for (size_t i = 0; i < log->latest.count; i++) {
        struct removal removal = log->latest.items[i];
        struct captured head = {CAPTURED_REMOVAL, true, (uint16_t)removal.table, 0, removal.key};
        TRY(ARRAY_APPEND(&snapshot->scanned, &head, sizeof head, error));
    }
    TRY(removal_log_read_more(log, error));
    if (log->latest.count == 0) {
        removal_log_destroy(log);
        snapshot->removals = NULL;
    }
    return read_from(snapshot, &snapshot->scanned, error);
}

/* It may find nothing. */
static bool refill(struct snapshot *snapshot, struct error *error)
{
    struct capture *capture = &snapshot->capture;
    snapshot->scanned.count = 0;
    if (snapshot->cancelled && *snapshot->cancelled) {
        return FAIL(error, STATUS_FAILED, "it was given up");
    }
    if (snapshot->removals) {
        return read_removals(snapshot, error);
    }
    if (snapshot->stage == GIVING_ROOMS) {
        snapshot->stage = ENDED;
        TRY(!capture->lacks_memory || FAIL(error, STATUS_FAILED, "out of memory"));
        return read_from(snapshot, &snapshot->rooms, error);
    }
    bool has_more = true;
    while (has_more && snapshot->scanned.count < SCANNED_BYTES && !capture_is_pressing(capture)) {
        has_more = scan_on(snapshot);
        TRY(watch_continue(error));
        sched_yield(); /* with no lock held; a round of sync mode waits for its slowest thread */
    }
    if (snapshot->scanned.count > 0) {
        return read_from(snapshot, &snapshot->scanned, error);
    }
    /* With every row seen, nobody adds to the queue any more. */
    snapshot->stage = has_more ? SCANNING : GIVING_ROOMS;
    capture_take(capture, &snapshot->taken);
    return read_from(snapshot, &snapshot->taken, error);
}

bool snapshot_next(struct snapshot *snapshot, const struct captured **next, struct error *error)
{
    *next = NULL;
    while (snapshot->next == snapshot->order.count) {
        if (snapshot->stage == ENDED) {
            return true;
        }
        TRY(refill(snapshot, error));
    }
    *next = (const void *)(snapshot->reading + (uint32_t)snapshot->order.items[snapshot->next++]);
    return true;
}

bool snapshot_estimate(struct store *store, enum series series, uint64_t baseline_id,
                       bool weights_only, struct snapshot_sizes *sizes)
{
    const struct schema *schema = &store->schema;
    const struct series_state *state = &store->changes.series[series];
    struct range own = shard_range(store->shard, PARTITIONS);
    uint64_t removals;
    TRY(baseline_id != 0 && state->baseline_id == baseline_id);
    TRY(removal_log_count(state->removals, &removals));
    size_t copies = weights_only ? 1 : 1 + schema->dense_rule.optimizer->state_values;
    size_t sketches = weights_only ? 0 : retention_sketch_bytes(&schema->retention);
    sizes->whole = store->dense_count * copies * sizeof(float) +
                   schema->table_count * sketches * (own.end - own.begin);
    sizes->changes = sizes->whole + removals * sizeof(uint64_t);
    for (size_t t = 0; t < schema->table_count; t++) {
        struct sparse_table *table = store->tables[t];
        uint64_t bytes = sparse_table_rows(table) *
                         (sizeof(uint64_t) + sparse_table_captured_bytes(table, weights_only));
        sizes->whole += bytes;
        sizes->changes += (uint64_t)((double)bytes *
                                     sparse_table_changed_share(table, series, own, SAMPLED_ROWS));
    }
    return true;
}
