/* Each partition has a lock, an open-addressed index and rows that never move. An index doubles on
 * its own, so growth holds up one partition in 256, briefly.
 *
 * A large table misses the cache twice for each key, in the index and at the row. So keys are
 * handled in runs, a pass at a time: prefetch the next run's entries, find and prefetch this run's
 * rows, then do the arithmetic.
 *
 * When L2 applies to every row, the table keeps the logarithm of all decay so far, and each row
 * what that was at its last update. A row catches up by e^(the difference): a read computes that,
 * and only an update stores it. */
#include "common/store/sparse_table.h"

#include <assert.h>
#include <math.h>
#include <stdatomic.h>

#include "common/store/shard.h"

enum {
    RUN_KEYS_MAX = 64,
    PREFETCH_ENTRIES = 32,
    FIRST_INDEX_ENTRIES = 64,
    CHUNK_BYTES_MIN = 4096,
    CHUNK_ROWS_MIN = 32
};

struct entry {
    uint64_t key;
    float *row; /* the weights, then the optimizer's state; NULL marks a free entry */
};

struct partition {
    pthread_mutex_t lock;
    /* These two are atomic only so that a prefetch may read them without the lock. */
    struct entry *_Atomic index;
    atomic_size_t capacity; /* a power of two, or 0 */
    size_t rows;
    float *spare; /* where the next row goes */
    size_t spare_rows;
};

struct sparse_table {
    struct table_spec spec;
    uint64_t name_hash;
    uint64_t seed;
    size_t row_values;
    size_t note_offset;
    bool decays;
    size_t decay_offset; /* of a row's own double */
    _Atomic double log_decay;
    size_t chunk_bytes;
    struct arena *arena;
    struct partition partitions[PARTITIONS];
};

struct sparse_table *sparse_table_create(const struct schema *schema, size_t index,
                                         size_t note_values, struct arena *arena,
                                         struct error *error)
{
    struct sparse_table *table = allocate(1, sizeof *table, error);
    if (!table) {
        return NULL;
    }
    table->spec = schema->tables[index];
    table->name_hash = hash_string(table->spec.name, 0);
    table->seed = hash_string(table->spec.name, schema->seed);
    table->decays = schema->sparse_rule.l2_everywhere;
    table->decay_offset = table->spec.width * (1 + schema->sparse_rule.optimizer->state_values);
    table->note_offset = table->decay_offset + (table->decays ? sizeof(double) / sizeof(float) : 0);
    table->row_values = table->note_offset + note_values;
    table->chunk_bytes = CHUNK_BYTES_MIN;
    while (table->chunk_bytes < CHUNK_ROWS_MIN * table->row_values * sizeof(float)) {
        table->chunk_bytes *= 2;
    }
    table->arena = arena;
    for (size_t p = 0; p < PARTITIONS; p++) {
        pthread_mutex_init(&table->partitions[p].lock, NULL);
    }
    return table;
}

void sparse_table_destroy(struct sparse_table *table)
{
    free(table);
}

/* The entry that holds `key`, or the free one where it belongs. */
static struct entry *probe(const struct partition *partition, uint64_t key)
{
    struct entry *index = partition->index;
    size_t mask = partition->capacity - 1;
    size_t at = key & mask;
    while (index[at].row && index[at].key != key) {
        at = (at + 1) & mask;
    }
    return &index[at];
}

/* Returns how many of the keys make the next run, all in one partition, and prefetches their
 * entries with the cache line after each, where a probe often goes on. */
static size_t begin_run(const struct sparse_table *table, const uint64_t *keys, size_t count)
{
    if (count == 0) {
        return 0;
    }
    const struct partition *partition = &table->partitions[key_partition(*keys)];
    size_t capacity = partition->capacity;
    const struct entry *index = partition->index;
    size_t length = 0;
    for (; length < MIN(count, RUN_KEYS_MAX) && key_partition(keys[length]) == key_partition(*keys);
         length++) {
        if (capacity > 0) {
            __builtin_prefetch(&index[keys[length] & (capacity - 1)]);
            __builtin_prefetch(&index[(keys[length] + 3) & (capacity - 1)]);
        }
    }
    return length;
}

/* Sets rows[i] to the stored row or NULL, and prefetches each row's first `values` values. */
static void find_rows(const struct partition *partition, const uint64_t *keys, size_t count,
                      size_t values, float **rows)
{
    if (partition->capacity == 0) {
        memset(rows, 0, count * sizeof *rows);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        rows[i] = probe(partition, keys[i])->row;
        if (rows[i]) {
            __builtin_prefetch(rows[i]);
            __builtin_prefetch(rows[i] + values - 1);
        }
    }
}

static void fill_initial(const struct sparse_table *table, uint64_t key, float *weights)
{
    initializer_fill(table->spec.initializer, hash_mix(key ^ table->seed), 0, weights,
                     table->spec.width);
}

static double decay_of(const struct sparse_table *table, const float *row)
{
    double log_decay;
    memcpy(&log_decay, row + table->decay_offset, sizeof log_decay);
    return log_decay;
}

/* Async updates may pass each other, so a row can be ahead of `until`. */
static void shrink(float *weights, size_t width, double since, double until)
{
    double factor = exp(MIN(until - since, 0));
    for (size_t j = 0; j < width; j++) {
        weights[j] = (float)(weights[j] * factor);
    }
}

/* Gives the weights as they are now. rows[i] is NULL for a key that is not stored. */
static void copy_out(const struct sparse_table *table, const uint64_t *keys, size_t count,
                     float **rows, float *out)
{
    size_t width = table->spec.width;
    for (size_t i = 0; i < count; i++) {
        if (!rows[i]) {
            rows[i] = out + i * width;
            fill_initial(table, keys[i], rows[i]);
        }
    }
    simd->copy_rows(out, (const float *const *)rows, count, width);
    for (size_t i = 0; table->decays && i < count; i++, out += width) {
        shrink(out, width, rows[i] == out ? 0 : decay_of(table, rows[i]), table->log_decay);
    }
}

void sparse_table_read(struct sparse_table *table, const uint64_t *keys, size_t count, float *rows)
{
    size_t width = table->spec.width;
    for (size_t done = 0, run = begin_run(table, keys, count), next; run; done += run, run = next) {
        next = begin_run(table, keys + done + run, count - done - run);
        struct partition *partition = &table->partitions[key_partition(keys[done])];
        float *found[RUN_KEYS_MAX];
        pthread_mutex_lock(&partition->lock);
        find_rows(partition, keys + done, run, width, found);
        copy_out(table, keys + done, run, found, rows + done * width);
        pthread_mutex_unlock(&partition->lock);
    }
}

static bool grow_index(struct sparse_table *table, struct partition *partition, struct error *error)
{
    struct entry *old = partition->index;
    size_t old_capacity = partition->capacity;
    size_t capacity = MAX(2 * old_capacity, FIRST_INDEX_ENTRIES);
    struct entry *index = arena_take(table->arena, capacity * sizeof *index, error);
    if (!index) {
        return false;
    }
    memset(index, 0, capacity * sizeof *index);
    partition->index = index;
    partition->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].row) {
            *probe(partition, old[i].key) = old[i];
        }
    }
    if (old) {
        arena_return(table->arena, old, old_capacity * sizeof *old);
    }
    return true;
}

static float *create_row(struct sparse_table *table, struct partition *partition, uint64_t key,
                         struct error *error)
{
    if (partition->rows >= partition->capacity / 4 * 3 && !grow_index(table, partition, error)) {
        return NULL;
    }
    if (partition->spare_rows == 0) {
        partition->spare = arena_take(table->arena, table->chunk_bytes, error);
        if (!partition->spare) {
            return NULL;
        }
        memset(partition->spare, 0, table->chunk_bytes);
        partition->spare_rows = table->chunk_bytes / (table->row_values * sizeof(float));
    }
    float *row = partition->spare;
    partition->spare += table->row_values;
    partition->spare_rows--;
    partition->rows++;
    struct entry *entry = probe(partition, key);
    assert(!entry->row);
    *entry = (struct entry){key, row};
    fill_initial(table, key, row);
    return row;
}

static bool find_or_create_rows(struct sparse_table *table, const uint64_t *keys, size_t run,
                                float **rows, struct error *error)
{
    struct partition *partition = &table->partitions[key_partition(*keys)];
    find_rows(partition, keys, run, table->row_values, rows);
    for (size_t i = 0; i < run; i++) {
        rows[i] = rows[i] ? rows[i] : create_row(table, partition, keys[i], error);
        if (!rows[i]) {
            return false;
        }
    }
    return true;
}

static double add_decay(struct sparse_table *table, double log_decay)
{
    double before = table->log_decay;
    while (!atomic_compare_exchange_weak(&table->log_decay, &before, before + log_decay)) {
    }
    return before + log_decay;
}

static void catch_up(const struct sparse_table *table, float *row, double until)
{
    double since = decay_of(table, row);
    shrink(row, table->spec.width, since, until);
    until = MIN(until, since);
    memcpy(row + table->decay_offset, &until, sizeof until);
}

bool sparse_table_update(struct sparse_table *table, const struct step *step, const uint64_t *keys,
                         size_t count, const float *gradients, struct error *error)
{
    size_t width = table->spec.width;
    double log_decay = add_decay(table, step->log_decay);
    bool ok = true;
    for (size_t done = 0, run = begin_run(table, keys, count), next; ok && run;
         done += run, run = next) {
        next = begin_run(table, keys + done + run, count - done - run);
        struct partition *partition = &table->partitions[key_partition(keys[done])];
        float *rows[RUN_KEYS_MAX];
        pthread_mutex_lock(&partition->lock);
        ok = find_or_create_rows(table, keys + done, run, rows, error);
        for (size_t i = 0; ok && table->decays && i < run; i++) {
            catch_up(table, rows[i], log_decay);
        }
        if (ok) {
            step->kernel(&step->update, rows, gradients + done * width, run, width);
        }
        pthread_mutex_unlock(&partition->lock);
    }
    return ok;
}

static void overwrite(const struct update *unused, float *const *rows, const float *values,
                      size_t count, size_t width)
{
    (void)unused;
    for (size_t i = 0; i < count; i++) {
        memcpy(rows[i], values + i * width, width * sizeof(float));
    }
}

bool sparse_table_write(struct sparse_table *table, const uint64_t *keys, size_t count,
                        const float *rows, struct error *error)
{
    return sparse_table_update(table, &(struct step){.kernel = overwrite}, keys, count, rows,
                               error);
}

bool sparse_table_open_rows(struct sparse_table *table, const uint64_t *keys, size_t count,
                            float **rows, struct error *error)
{
    bool ok = true;
    for (size_t done = 0, run = begin_run(table, keys, count), next; ok && run;
         done += run, run = next) {
        next = begin_run(table, keys + done + run, count - done - run);
        ok = find_or_create_rows(table, keys + done, run, rows + done, error);
    }
    return ok;
}

size_t sparse_table_note_offset(const struct sparse_table *table)
{
    return table->note_offset;
}

size_t sparse_table_row_values(const struct sparse_table *table)
{
    return table->row_values;
}

/* In the index's own order, the rows would pile up in a smaller index that they are loaded into. An
 * odd stride visits every entry once, scattered. */
size_t sparse_table_list(struct sparse_table *table, size_t partition, size_t *cursor, size_t most,
                         uint64_t *keys, const float **rows)
{
    const size_t stride = 0x9e3779b97f4a7c15;
    struct partition *listed = &table->partitions[partition];
    size_t count = 0;
    pthread_mutex_lock(&listed->lock);
    const struct entry *index = listed->index;
    for (size_t capacity = listed->capacity; *cursor < capacity && count < most; ++*cursor) {
        __builtin_prefetch(&index[(*cursor + PREFETCH_ENTRIES) * stride & (capacity - 1)]);
        struct entry entry = index[*cursor * stride & (capacity - 1)];
        keys[count] = entry.key;
        rows[count] = entry.row;
        count += entry.row != NULL;
    }
    pthread_mutex_unlock(&listed->lock);
    return count;
}

void sparse_table_weights(const struct sparse_table *table, const float *row, float *weights)
{
    copy_out(table, &(uint64_t){0}, 1, &(float *){(float *)row}, weights);
}

double sparse_table_log_decay(const struct sparse_table *table)
{
    return table->log_decay;
}

void sparse_table_set_log_decay(struct sparse_table *table, double log_decay)
{
    table->log_decay = log_decay;
}

void sparse_table_digest(struct sparse_table *table, struct digest *digest)
{
    for (size_t p = 0; p < PARTITIONS; p++) {
        struct partition *partition = &table->partitions[p];
        pthread_mutex_lock(&partition->lock);
        const struct entry *index = partition->index;
        for (size_t i = 0, capacity = partition->capacity; i < capacity; i++) {
            __builtin_prefetch(index[(i + PREFETCH_ENTRIES) & (capacity - 1)].row);
            struct entry entry = index[i];
            if (entry.row) {
                float weights[ROW_WIDTH_MAX];
                sparse_table_weights(table, entry.row, weights);
                digest_add_weights(digest, entry.key ^ table->name_hash, weights,
                                   table->spec.width);
            }
        }
        digest->rows += partition->rows;
        pthread_mutex_unlock(&partition->lock);
    }
}
