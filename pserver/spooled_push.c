#include "pserver/spooled_push.h"

#include <assert.h>
#include <string.h>

enum {
    WINDOW_BYTES = 256 << 10 /* on average; a window holds whole partitions */
};

_Static_assert(SLICES_MAX <= 1 << (SUM_DEPTH_MAX - 2), "the stack of a sum is deep enough");

struct spooled_gradient *spooled_gradient_create(struct spool_pool *pool, size_t table_count,
                                                 struct error *error)
{
    struct spooled_gradient *gradient =
        allocate(1, sizeof *gradient + table_count * sizeof(struct spooled_rows), error);
    if (gradient) {
        gradient->dense.pool = pool;
        gradient->rows.pool = pool;
        gradient->table_count = table_count;
    }
    return gradient;
}

void spooled_gradient_clear(struct spooled_gradient *gradient)
{
    if (!gradient) {
        return;
    }
    spool_truncate(&gradient->dense, 0);
    spool_truncate(&gradient->rows, 0);
    for (size_t t = 0; t < gradient->table_count; t++) {
        struct spooled_rows *rows = &gradient->tables[t];
        if (rows->runs.count > 0) {
            memset(rows->counts, 0, sizeof rows->counts);
            rows->runs.count = 0;
        }
    }
}

void spooled_gradient_destroy(struct spooled_gradient *gradient)
{
    if (!gradient) {
        return;
    }
    spool_close(&gradient->dense);
    spool_close(&gradient->rows);
    for (size_t t = 0; t < gradient->table_count; t++) {
        free(gradient->tables[t].runs.items);
    }
    free(gradient);
}

bool spooled_gradient_add_keys(struct spooled_gradient *gradient, size_t table,
                               const uint64_t *keys, size_t count, struct error *error)
{
    if (count == 0) {
        return true;
    }
    struct spooled_rows *rows = &gradient->tables[table];
    struct spooled_run run = {gradient->rows.bytes, count};
    TRY(ARRAY_PUSH(&rows->runs, run, error));
    TRY(spool_append(&gradient->rows, keys, count * sizeof *keys, error));
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t partition = key_partition(keys[first]);
        while (end < count && key_partition(keys[end]) == partition) {
            end++;
        }
        rows->counts[partition] += (uint32_t)(end - first);
        rows->last_key = keys[end - 1];
    }
    return true;
}

static uint32_t count_windows(struct push *const *pushes, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += pushes[i]->spooled->dense.bytes + pushes[i]->spooled->rows.bytes;
    }
    return (uint32_t)(1 + bytes / WINDOW_BYTES);
}

/* Counts a table's keys in a range of partitions. */
static size_t count_keys(const struct spooled_rows *rows, size_t begin, size_t end)
{
    size_t count = 0;
    for (size_t p = begin; p < end; p++) {
        count += rows->counts[p];
    }
    return count;
}

static bool load_rows(struct sparse_gradient *to, const struct spooled_gradient *from, size_t table,
                      size_t width, struct range partitions, struct error *error)
{
    const struct spooled_rows *rows = &from->tables[table];
    size_t count = count_keys(rows, partitions.begin, partitions.end);
    size_t skipped = count > 0 ? count_keys(rows, 0, partitions.begin) : 0;
    size_t row_bytes = width * sizeof(float);
    TRY(ARRAY_RESIZE(&to->keys, count, error));
    TRY(ARRAY_RESIZE(&to->values, count * width, error));
    for (size_t r = 0, done = 0; done < count; r++) {
        struct spooled_run run = rows->runs.items[r];
        if (skipped >= run.count) {
            skipped -= run.count;
            continue;
        }
        size_t taken = MIN(run.count - skipped, count - done);
        uint64_t values_at = run.offset + run.count * sizeof(uint64_t);
        TRY(spool_read(&from->rows, run.offset + skipped * sizeof(uint64_t), to->keys.items + done,
                       taken * sizeof(uint64_t), error));
        TRY(spool_read(&from->rows, values_at + skipped * row_bytes,
                       to->values.items + done * width, taken * row_bytes, error));
        done += taken;
        skipped = 0;
    }
    return true;
}

static bool load_window(struct gradient *window, const struct push *push,
                        const struct schema *schema, struct shard_part part, struct error *error)
{
    const struct spooled_gradient *from = push->spooled;
    TRY(gradient_size_tables(window, schema->table_count, error));
    gradient_clear(window);
    window->examples = push->gradient.examples;
    if (from->dense.bytes > 0) {
        TRY(ARRAY_RESIZE(&window->dense, part.dense.end - part.dense.begin, error));
        TRY(spool_read(&from->dense, part.dense.begin * sizeof(float), window->dense.items,
                       window->dense.count * sizeof(float), error));
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        TRY(load_rows(&window->tables[t], from, t, schema->tables[t].width, part.partitions,
                      error));
    }
    return true;
}

static bool append_window(struct spooled_gradient *to, const struct gradient *window,
                          struct error *error)
{
    TRY(spool_append(&to->dense, window->dense.items, window->dense.count * sizeof(float), error));
    for (size_t t = 0; t < to->table_count; t++) {
        const struct sparse_gradient *rows = &window->tables[t];
        TRY(spooled_gradient_add_keys(to, t, rows->keys.items, rows->keys.count, error));
        TRY(spool_append(&to->rows, rows->values.items, rows->values.count * sizeof(float), error));
    }
    return true;
}

void spooled_sum_close(struct spooled_sum *sum)
{
    for (size_t i = 0; i < SUM_DEPTH_MAX; i++) {
        gradient_close(&sum->windows[i].gradient);
    }
    gradient_close(&sum->scratch);
    tree_adder_close(&sum->adder);
    spooled_gradient_destroy(sum->total);
}

/* Siblings are added as soon as both are loaded, so few windows are in memory at once. The sum ends
 * up in the first. */
static bool add_up_window(struct push *const *pushes, size_t count, const struct schema *schema,
                          struct shard_part part, struct spooled_sum *sum, struct error *error)
{
    uint32_t slices = pushes[count - 1]->first_slice + pushes[count - 1]->slices;
    struct push *stack[SUM_DEPTH_MAX];
    size_t depth = 0;
    for (size_t i = 0; i < count; i++) {
        assert(depth < SUM_DEPTH_MAX);
        struct push *window = &sum->windows[depth];
        window->first_slice = pushes[i]->first_slice;
        window->slices = pushes[i]->slices;
        TRY(load_window(&window->gradient, pushes[i], schema, part, error));
        stack[depth++] = window;
        TRY(slice_tree_sum(stack, &depth, slices, &sum->adder, schema, error));
    }
    assert(depth == 1);
    return gradient_check_sum(&sum->windows[0].gradient, error);
}

bool spooled_pushes_add_up(struct push *const *pushes, size_t count, const struct store *store,
                           struct spooled_sum *sum, struct error *error)
{
    if (count == 1) {
        return true;
    }
    if (!sum->total) {
        sum->total = spooled_gradient_create(pushes[0]->spooled->dense.pool,
                                             store->schema.table_count, error);
        TRY(sum->total);
    }
    spooled_gradient_clear(sum->total);
    struct shard window = {0, count_windows(pushes, count)};
    for (; window.index < window.count; window.index++) {
        struct shard_part part = shard_divide(store->shard, store->dense_count, window);
        TRY(add_up_window(pushes, count, &store->schema, part, sum, error));
        TRY(append_window(sum->total, &sum->windows[0].gradient, error));
    }
    for (size_t i = 0; i < count; i++) {
        spooled_gradient_clear(pushes[i]->spooled);
    }
    SWAP(struct spooled_gradient *, pushes[0]->spooled, sum->total);
    return true;
}

bool push_apply(const struct push *push, struct scaling scaling, struct store *store,
                struct gradient *window, struct pool *pool, struct error *error)
{
    if (!push->spooled || push->gradient.examples == 0) {
        return store_apply(store, &push->gradient, scaling, pool, error);
    }
    struct store_update update = store_begin_update(store, &push->gradient, scaling);
    struct shard place = {0, count_windows(&(struct push *){(struct push *)push}, 1)};
    for (; place.index < place.count; place.index++) {
        struct shard_part part = shard_divide(store->shard, store->dense_count, place);
        TRY(load_window(window, push, &store->schema, part, error));
        TRY(store_update_part(store, &update, part, window->dense.items, window->tables, error));
    }
    return true;
}
