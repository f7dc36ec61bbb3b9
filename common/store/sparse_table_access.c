/* Reads and updates of a sparse table.
 *
 * A large table misses the cache twice for each key, in the index and at the row. So keys are
 * handled in runs, and each miss is prefetched while the keys before it are worked on. A run holds
 * the locks of the partitions that it spans, taken in ascending order. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "common/base/sort.h"
#include "common/store/initial_rows.h"
#include "common/store/shard.h"
#include "common/store/sparse_table_internal.h"

enum {
    RUN_KEYS_MAX = 512,
    RUN_PARTITIONS_MAX = 16,
    GROUP_KEYS = 8, /* that a search works on at once */
    SEARCH_AHEAD = 3 * GROUP_KEYS,
    UPDATE_AHEAD = 16
};

struct run {
    bool tidies;
    uint32_t now; /* in steps */
    const uint64_t *keys;
    size_t count;
    float *rows[RUN_KEYS_MAX]; /* NULL for a key that is not stored */
    struct partition *locked[RUN_PARTITIONS_MAX];
    size_t locked_count;
};

/* Takes as many of the keys as make a run. A run that may evict cuts into no partition but its
 * first, so that evictions do not depend on other partitions' keys. */
static void lock_run(struct sparse_table *table, struct run *run, const uint64_t *keys, size_t left)
{
    size_t most = MIN(left, run->tidies && table->stamps ? ROOM_ROWS : RUN_KEYS_MAX);
    const struct partition *cut = NULL;
    if (run->tidies && table->layout.quota.rows && most < left) {
        cut = &table->partitions[key_partition(keys[most])];
    }
    size_t count = 0;
    size_t locked = 0;
    for (struct partition *held = NULL; count < most && locked < RUN_PARTITIONS_MAX;) {
        size_t number = key_partition(keys[count]);
        struct partition *partition = &table->partitions[number];
        if (held && (partition < held || partition == cut)) {
            break;
        }
        held = run->locked[locked++] = partition;
        pthread_mutex_lock(&held->lock);
        if (run->tidies) {
            make_room(table, held, run->now);
        }
        while (count < most && key_partition(keys[count]) == number) {
            count++;
        }
    }
    run->keys = keys;
    run->count = count;
    run->locked_count = locked;
}

/* Sets rows[i], or makes it NULL, and prefetches each row's first `values` values. The keys'
 * partitions are locked. Three stages follow each other down the list. */
static void find_rows(const struct sparse_table *table, const uint64_t *keys, size_t count,
                      size_t values, float **rows)
{
    struct probe probes[RUN_KEYS_MAX];
    const struct row_layout layout = table->layout;
    size_t probed = 0;
    size_t matched = 0;
    size_t checked = 0;
    for (size_t lead = SEARCH_AHEAD; checked < count; lead += GROUP_KEYS) {
        for (; probed < MIN(lead + GROUP_KEYS, count); probed++) {
            probes[probed] =
                partition_probe(&table->partitions[key_partition(keys[probed])], keys[probed]);
            __builtin_prefetch(probes[probed].bucket);
        }
        uint32_t slots[GROUP_KEYS];
        size_t group = MIN(count - matched, GROUP_KEYS);
        simd->match_tags(slots, probes + matched, group);
        for (size_t i = 0; i < group; i++, matched++) {
            float *row = NULL;
            if (slots[i]) {
                row = partition_row_of_slot(&table->partitions[key_partition(keys[matched])],
                                            &layout, slots[i]);
                __builtin_prefetch(row - KEY_VALUES);
                __builtin_prefetch(row + values - 1);
            }
            rows[matched] = row;
        }
        /* Rarely, the tag was another key's, or the bucket has spilled. */
        for (; checked + (matched < count ? SEARCH_AHEAD : 0) < matched; checked++) {
            uint64_t key = keys[checked];
            if (rows[checked] ? row_key_low(rows[checked]) != (key & KEY_LOW_BITS)
                              : probes[checked].bucket[BUCKET_SLOTS - 1] != 0) {
                rows[checked] =
                    partition_find(&table->partitions[key_partition(key)], &layout, key);
            }
        }
    }
}

/* Lists the places of the rows that are NULL, with no branch for the processor to guess. */
static size_t list_missing(float *const *rows, size_t count, uint16_t *places)
{
    size_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        places[missing] = (uint16_t)i;
        missing += !rows[i];
    }
    return missing;
}

/* A key that had no row at its read may have got one since. */
static void follow_handles(const struct sparse_table *table, struct run *run, float *const *handles)
{
    uint16_t places[RUN_KEYS_MAX];
    uint64_t keys[RUN_KEYS_MAX];
    float *rows[RUN_KEYS_MAX];
    memcpy(run->rows, handles, run->count * sizeof *handles);
    size_t missing = list_missing(run->rows, run->count, places);
    if (missing == 0) {
        return;
    }
    for (size_t i = 0; i < missing; i++) {
        keys[i] = run->keys[places[i]];
    }
    find_rows(table, keys, missing, table->layout.values, rows);
    for (size_t i = 0; i < missing; i++) {
        run->rows[places[i]] = rows[i];
    }
}

static void end_run(struct run *run)
{
    for (size_t i = 0; i < run->locked_count; i++) {
        pthread_mutex_unlock(&run->locked[i]->lock);
    }
}

static void fill_initial(const struct sparse_table *table, uint64_t key, float *weights)
{
    table_fill_initial(&table->spec, table->seed, key, weights);
}

static double decay_of(const struct sparse_table *table, const float *row)
{
    double log_decay;
    memcpy(&log_decay, row + table->decay_offset, sizeof log_decay);
    return log_decay;
}

/* Gives the weights as they are now. rows[i] is NULL for a key that is not stored. */
static void copy_out(const struct sparse_table *table, const uint64_t *keys, size_t count,
                     float **rows, float *out)
{
    size_t width = table->spec.width;
    uint16_t places[RUN_KEYS_MAX];
    for (size_t i = 0, missing = list_missing(rows, count, places); i < missing; i++) {
        rows[places[i]] = out + places[i] * width;
        fill_initial(table, keys[places[i]], rows[places[i]]);
    }
    simd->copy_rows(out, (const float *const *)rows, count, width);
    for (size_t i = 0; table->decays && i < count; i++, out += width) {
        row_decay(out, width, rows[i] == out ? 0 : decay_of(table, rows[i]), table->log_decay);
    }
}

void sparse_table_read_handles(struct sparse_table *table, const uint64_t *keys, size_t count,
                               float *rows, struct row_handles *handles)
{
    size_t width = table->spec.width;
    bool expires = table->retention.ttl_steps > 0;
    struct run run;
    run.tidies = false;
    run.now = steps_done(table);
    for (size_t done = 0; done < count; done += run.count) {
        lock_run(table, &run, keys + done, count - done);
        find_rows(table, run.keys, run.count, expires ? table->extra_offset : width, run.rows);
        if (handles) {
            handles->origin =
                handles->count == 0 || handles->origin == table->mark ? table->mark : 0;
            memcpy(handles->items + handles->count, run.rows, run.count * sizeof *run.rows);
            handles->count += run.count;
        }
        for (size_t i = 0; expires && i < run.count; i++) {
            run.rows[i] =
                run.rows[i] && has_expired(table, run.rows[i], run.now) ? NULL : run.rows[i];
        }
        copy_out(table, run.keys, run.count, run.rows, rows + done * width);
        end_run(&run);
    }
}

void sparse_table_read(struct sparse_table *table, const uint64_t *keys, size_t count, float *rows)
{
    sparse_table_read_handles(table, keys, count, rows, NULL);
}

struct sketch *sparse_table_sketch(struct sparse_table *table, size_t partition, bool creates,
                                   struct error *error)
{
    struct sketch *sketch = &table->partitions[partition].sketch;
    if (creates && !sketch->counters) {
        sketch->counters = arena_take(table->layout.arena, table->sketch_bytes, error);
    }
    return sketch;
}

/* Any other table has made room by now. */
static bool check_frozen_room(const struct sparse_table *table, const struct partition *partition,
                              struct error *error)
{
    uint32_t most = table->layout.quota.rows;
    if (table->spec.frozen && most != 0 && partition->rows >= most) {
        return FAIL(error, STATUS_REFUSED,
                    "the frozen table %s does not fit in --memory-limit, which has room for about "
                    "%ju embeddings in it; raise the limit, or its memory_share",
                    table->spec.name, (uintmax_t)most * PARTITIONS);
    }
    return true;
}

/* Leaves NULL the row of a key that is not admitted. An expired row starts again where it lies. */
static bool create_missing_rows(struct sparse_table *table, struct run *run, bool admits_all,
                                struct error *error)
{
    bool counts = table->sketch_bytes && !admits_all;
    for (size_t i = 0; counts && i < run->count; i++) {
        struct sketch *sketch =
            sparse_table_sketch(table, key_partition(run->keys[i]), true, error);
        TRY(sketch->counters);
        __builtin_prefetch(run->rows[i] ? NULL
                                        : sketch_line(sketch, table->sketch_bytes, run->keys[i]));
    }
    uint16_t places[RUN_KEYS_MAX];
    size_t missing = 0;
    for (size_t i = 0; i < run->count; i++) {
        places[missing] = (uint16_t)i;
        missing += table->retention.ttl_steps
                       ? !run->rows[i] || has_expired(table, run->rows[i], run->now)
                       : !run->rows[i];
    }
    uint64_t created = 0;
    for (size_t n = 0; n < missing; n++) {
        size_t i = places[n];
        float *row = run->rows[i];
        uint64_t key = run->keys[i];
        struct partition *partition = &table->partitions[key_partition(key)];
        if (counts && sketch_count(&partition->sketch, table->sketch_bytes, key) <
                          table->retention.admit_count) {
            run->rows[i] = NULL;
            continue;
        }
        TRY(check_frozen_room(table, partition, error));
        run->rows[i] = row ? memset(row, 0, table->layout.values * sizeof(float))
                           : partition_add(partition, &table->layout, key, error);
        if (!run->rows[i]) {
            return false;
        }
        fill_initial(table, key, run->rows[i]);
        *row_marks(run->rows[i]) = changes_fresh_marks(table->tracked.changes);
        partition->room--;
        created += !row;
    }
    if (created) {
        table->rows += created;
    }
    return true;
}

void sparse_table_decay(struct sparse_table *table, double log_decay)
{
    double before = table->log_decay;
    while (table->decays &&
           !atomic_compare_exchange_weak(&table->log_decay, &before, before + log_decay)) {
    }
}

static void catch_up(const struct sparse_table *table, float *row, double until)
{
    double since = decay_of(table, row);
    row_decay(row, table->spec.width, since, until);
    until = MIN(until, since);
    memcpy(row + table->decay_offset, &until, sizeof until);
}

/* Updates the partition's rows that are not among the keys, with a gradient of 0. A bit for each
 * key rules out nearly all of them without a search. */
static void sweep_partition(const struct sparse_table *table, const struct partition *partition,
                            const struct step *step, const uint64_t *keys, size_t count)
{
    static const float ZEROS[ROW_WIDTH_MAX];
    uint64_t bits[256] = {0};
    for (size_t i = 0; i < count; i++) {
        bits[keys[i] / 64 % COUNT_OF(bits)] |= (uint64_t)1 << keys[i] % 64;
    }
    size_t most = MIN(RUN_KEYS_MAX, ROW_WIDTH_MAX / table->spec.width);
    for (uint32_t n = 0; n < partition->rows;) {
        float *idle[RUN_KEYS_MAX];
        size_t taken = 0;
        for (; n < partition->rows && taken < most; n++) {
            idle[taken] = partition_row(partition, &table->layout, n);
            uint64_t key = row_key(partition, idle[taken]);
            if (partition->unscanned) {
                row_capture_before_update(&table->tracked, partition, idle[taken]);
            }
            *row_marks(idle[taken]) = changes_fresh_marks(table->tracked.changes);
            taken += !(bits[key / 64 % COUNT_OF(bits)] >> key % 64 & 1) ||
                     !bsearch(&key, keys, count, sizeof key, compare_unsigned);
        }
        step->kernel(&step->update, idle, ZEROS, taken, table->spec.width);
    }
}

static void sweep(struct sparse_table *table, const struct step *step, const uint64_t *keys,
                  size_t count)
{
    for (uint32_t p = (uint32_t)step->swept.begin; p < step->swept.end; p++) {
        struct partition *partition = &table->partitions[p];
        struct range own = shard_keys((struct shard){p, PARTITIONS}, keys, count);
        pthread_mutex_lock(&partition->lock);
        sweep_partition(table, partition, step, keys + own.begin, own.end - own.begin);
        pthread_mutex_unlock(&partition->lock);
    }
}

static void update_rows(const struct sparse_table *table, const struct step *step,
                        float *const *rows, size_t count, const float *gradients, double log_decay)
{
    size_t width = table->spec.width;
    uint32_t stamp = step->number + !step->loads;
    for (size_t i = 0; (table->decays || table->stamps) && i < count; i++) {
        if (rows[i] && table->decays) {
            catch_up(table, rows[i], log_decay);
        }
        if (rows[i] && table->stamps) {
            memcpy(rows[i] + table->stamp_offset, &stamp, sizeof stamp);
        }
    }
    for (size_t first = 0, end = 0; first < count; first = end + 1) {
        for (end = table->sketch_bytes ? first : count; end < count && rows[end]; end++) {
        }
        step->kernel(&step->update, rows + first, gradients + first * width, end - first, width);
    }
}

static void update_run(const struct sparse_table *table, const struct step *step,
                       const struct run *run, const float *gradients, double log_decay)
{
    size_t last_value = table->layout.values - 1;
    uint8_t marks = changes_fresh_marks(table->tracked.changes);
    for (size_t done = 0, fetched = 0; done < run->count; done += UPDATE_AHEAD) {
        for (; fetched < MIN(done + (size_t)2 * UPDATE_AHEAD, run->count); fetched++) {
            float *row = run->rows[fetched];
            if (row) {
                __builtin_prefetch(row_marks(row), 1);
                __builtin_prefetch(row + last_value, 1);
            }
        }
        size_t count = MIN(run->count - done, UPDATE_AHEAD);
        update_rows(table, step, run->rows + done, count, gradients + done * table->spec.width,
                    log_decay);
        for (size_t i = done; i < done + count; i++) {
            if (run->rows[i]) {
                *row_marks(run->rows[i]) = marks;
            }
        }
    }
}

/* Snapshots that are under way get to see what the run is about to change. */
static void capture_run(struct sparse_table *table, const struct run *run)
{
    bool is_awaited = false;
    for (size_t i = 0; i < run->locked_count; i++) {
        if (run->locked[i]->unscanned) {
            row_capture_before_counting(&table->tracked, run->locked[i]);
            is_awaited = true;
        }
    }
    for (size_t i = 0; is_awaited && i < run->count; i++) {
        if (i + UPDATE_AHEAD < run->count && run->rows[i + UPDATE_AHEAD]) {
            __builtin_prefetch(row_marks(run->rows[i + UPDATE_AHEAD]), 1);
            __builtin_prefetch(run->rows[i + UPDATE_AHEAD] + table->layout.values - 1, 1);
        }
        if (run->rows[i]) {
            row_capture_before_update(
                &table->tracked, &table->partitions[key_partition(run->keys[i])], run->rows[i]);
        }
    }
}

bool sparse_table_update(struct sparse_table *table, struct step step, const uint64_t *keys,
                         size_t count, const float *gradients, const struct row_handles *handles,
                         struct error *error)
{
    size_t width = table->spec.width;
    bool has_handles =
        handles && handles->count == count && table->mark && handles->origin == table->mark;
    double log_decay = table->log_decay;
    step.update.stride = width;
    sweep(table, &step, count ? keys : &(uint64_t){0}, count);
    bool ok = true;
    struct run run;
    run.tidies = true;
    run.now = step.number;
    for (size_t done = 0; ok && done < count; done += run.count) {
        lock_run(table, &run, keys + done, count - done);
        if (has_handles) {
            follow_handles(table, &run, handles->items + done);
        } else {
            find_rows(table, run.keys, run.count, table->layout.values, run.rows);
        }
        capture_run(table, &run);
        ok = create_missing_rows(table, &run, step.loads, error);
        if (ok) {
            update_run(table, &step, &run, gradients + done * width, log_decay);
        }
        end_run(&run);
    }
    return ok;
}

static void overwrite(const struct update *unused, float *const *rows, const float *values,
                      size_t count, size_t width)
{
    (void)unused;
    for (size_t i = 0; i < count; i++) {
        assert(rows[i]); /* a load admits every key */
        memcpy(rows[i], values + i * width, width * sizeof(float));
    }
}

bool sparse_table_write(struct sparse_table *table, const uint64_t *keys, size_t count,
                        const float *rows, struct error *error)
{
    struct step step = {.kernel = overwrite, .number = steps_done(table), .loads = true};
    return sparse_table_update(table, step, keys, count, rows, NULL, error);
}

bool sparse_table_open_rows(struct sparse_table *table, const uint64_t *keys, size_t count,
                            float **rows, struct error *error)
{
    bool ok = true;
    struct run run;
    run.tidies = false;
    run.now = steps_done(table);
    for (size_t done = 0; ok && done < count; done += run.count) {
        lock_run(table, &run, keys + done, count - done);
        find_rows(table, run.keys, run.count, table->layout.values, run.rows);
        ok = create_missing_rows(table, &run, true, error);
        memcpy(rows + done, run.rows, run.count * sizeof *rows);
        end_run(&run);
    }
    return ok;
}

void sparse_table_weights(const struct sparse_table *table, const float *row, float *weights)
{
    copy_out(table, &(uint64_t){0}, 1, &(float *){(float *)row}, weights);
}
