#include "pserver/request.h"

#include <inttypes.h>
#include <math.h>

#include "common/cluster/values.h"

static bool count_bytes(uint64_t *total, uint64_t bytes, struct error *error)
{
    *total += bytes;
    if (*total > REQUEST_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE,
                    "the request and its reply are past the limit of %d GiB",
                    (int)(REQUEST_BYTES_MAX >> 30));
    }
    return true;
}

/* Checks the table and that the keys are this server's, and counts them with their rows. */
static bool check_keys(uint64_t *total, const struct store *store, uint32_t table,
                       const uint64_t *keys, size_t count, struct error *error)
{
    if (table >= store->schema.table_count) {
        return FAIL(error, STATUS_INVALID, "there is no table %u", table);
    }
    struct range ours = shard_range(store->shard, PARTITIONS);
    for (size_t i = 0; i < count; i++) {
        if (key_partition(keys[i]) - ours.begin >= ours.end - ours.begin) {
            return FAIL(error, STATUS_INVALID, "key %" PRIu64 " belongs to another pserver",
                        keys[i]);
        }
    }
    size_t row_bytes = sizeof *keys + store->schema.tables[table].width * sizeof(float);
    return count_bytes(total, sizeof(struct pulled_run) + count * row_bytes, error);
}

static bool read_finite(float *to, struct values values, size_t first, size_t count,
                        const char *owner, struct error *error)
{
    values_read(to, values, first, count);
    if (!simd->all_finite(to, count)) {
        return FAIL(error, STATUS_INVALID, "a value of %s is not finite", owner);
    }
    return true;
}

/* Appends them to the spool if there is one, and otherwise to the array. */
static bool append_values(struct floats *array, struct spool *spool, struct values values,
                          const char *owner, struct error *error)
{
    if (values.malformed) {
        return FAIL(error, STATUS_INVALID,
                    "the values of %s are in both forms, or in half a bfloat16", owner);
    }
    if (values.count == 0) {
        return true;
    }
    if (!spool) {
        size_t held = array->count;
        TRY(ARRAY_RESIZE(array, held + values.count, error));
        return read_finite(array->items + held, values, 0, values.count, owner, error);
    }
    float block[SPOOL_BLOCK_BYTES / sizeof(float)];
    for (size_t done = 0, taken; done < values.count; done += taken) {
        size_t room = COUNT_OF(block) - spool->bytes / sizeof(float) % COUNT_OF(block);
        taken = MIN(values.count - done, room);
        TRY(read_finite(block, values, done, taken, owner, error));
        TRY(spool_append(spool, block, taken * sizeof(float), error));
    }
    return true;
}

/* NULL if the push has no key of that table yet. */
static const uint64_t *last_key(const struct push *push, size_t table)
{
    if (push->spooled) {
        const struct spooled_rows *rows = &push->spooled->tables[table];
        return rows->keys.bytes > 0 ? &rows->last_key : NULL;
    }
    const struct keys *keys = &push->gradient.tables[table].keys;
    return keys->count > 0 ? &keys->items[keys->count - 1] : NULL;
}

static bool keys_ascend(const uint64_t *before, const uint64_t *keys, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (keys[i - 1] >= keys[i]) {
            return false;
        }
    }
    return !before || count == 0 || *before < keys[0];
}

static bool add_rows(uint64_t *total, struct push *push, const Sounder__Rows *rows,
                     const struct store *store, struct error *error)
{
    TRY(check_keys(total, store, rows->table, rows->keys, rows->n_keys, error));
    const struct table_spec *spec = &store->schema.tables[rows->table];
    struct values values = VALUES_OF(rows, values);
    if (values.count != rows->n_keys * spec->width) {
        return FAIL(error, STATUS_INVALID, "%zu keys of %s come with %zu values, not %zu each",
                    rows->n_keys, spec->name, values.count, spec->width);
    }
    if (!keys_ascend(last_key(push, rows->table), rows->keys, rows->n_keys)) {
        return FAIL(error, STATUS_INVALID, "the keys of %s are not strictly ascending", spec->name);
    }
    if (push->spooled) {
        struct spooled_rows *table = &push->spooled->tables[rows->table];
        TRY(spooled_rows_add_keys(table, rows->keys, rows->n_keys, error));
        return append_values(NULL, &table->values, values, spec->name, error);
    }
    struct sparse_gradient *table = &push->gradient.tables[rows->table];
    TRY(ARRAY_APPEND(&table->keys, rows->keys, rows->n_keys, error));
    return append_values(&table->values, NULL, values, spec->name, error);
}

static bool read_scaling(const Sounder__Push *part, struct scaling *scaling, struct error *error)
{
    const Sounder__Scaling *message = part->scaling;
    *scaling = (struct scaling){0};
    if (!message) {
        return true;
    }
    *scaling = (struct scaling){.factor = message->factor,
                                .means = message->means,
                                .batches = message->batches,
                                .part = (enum gradient_part)message->part,
                                .damped = message->damped};
    bool factor_fits = scaling->factor > 0 && scaling->factor <= 1;
    bool counts_fit =
        scaling->means >= 0 && scaling->means <= UINT32_MAX && scaling->batches <= UINT32_MAX;
    bool has_slices = part->first_slice != 0 || part->slices != 0;
    if (!factor_fits || !counts_fit || has_slices || (unsigned)message->part > PART_ROWS) {
        return FAIL(error, STATUS_INVALID, "the scaling is out of range, or comes with slices");
    }
    return true;
}

/* The push that `part` goes on with, or a new one. */
static struct push *push_for(struct request *request, const Sounder__Push *part,
                             struct error *error)
{
    struct push *last = request->push_count ? &request->pushes[request->push_count - 1] : NULL;
    if (last && last->first_slice == part->first_slice) {
        return last;
    }
    if (request->push_count == REQUEST_PUSHES_MAX) {
        error_set(error, STATUS_TOO_LARGE, "the limit is %d pushes", REQUEST_PUSHES_MAX);
        return NULL;
    }
    if (last && part->first_slice < (uint64_t)last->first_slice + last->slices) {
        error_set(error, STATUS_INVALID, "the pushes overlap, or are not in ascending order");
        return NULL;
    }
    if (!isfinite(part->loss) || part->examples > UINT32_MAX) {
        error_set(error, STATUS_INVALID, "the loss is not finite, or the count is out of range");
        return NULL;
    }
    struct push *push = &request->pushes[request->push_count++];
    if (!push->spooled && spool_pool_is_limited(request->pool)) {
        push->spooled = spooled_gradient_create(request->pool, error);
        if (!push->spooled) {
            return NULL;
        }
    }
    spooled_gradient_clear(push->spooled);
    gradient_clear(&push->gradient);
    push->first_slice = part->first_slice;
    push->slices = part->slices;
    push->end_of_epoch = part->dry;
    push->bad_lines = part->bad_lines;
    push->gradient.examples = part->examples;
    push->gradient.loss = part->loss;
    push->gradient.version = part->version;
    return read_scaling(part, &push->scaling, error) ? push : NULL;
}

static bool add_push(struct request *request, const Sounder__Push *part, const struct store *store,
                     struct error *error)
{
    struct push *push = push_for(request, part, error);
    TRY(push);
    struct gradient *gradient = &push->gradient;
    struct values dense = VALUES_OF(part, dense);
    if (gradient->examples == 0 && (dense.count || part->n_rows || part->loss != 0)) {
        return FAIL(error, STATUS_INVALID, "a push of no examples holds values");
    }
    if ((push->scaling.part == PART_ROWS && dense.count) ||
        (push->scaling.part == PART_DENSE && part->n_rows)) {
        return FAIL(error, STATUS_INVALID, "a push holds values outside its part");
    }
    TRY(count_bytes(&request->bytes, dense.count * sizeof(float), error));
    struct spool *spool = push->spooled ? &push->spooled->dense : NULL;
    TRY(append_values(&gradient->dense, spool, dense, "the dense weights", error));
    for (size_t i = 0; i < part->n_rows; i++) {
        TRY(add_rows(&request->bytes, push, part->rows[i], store, error));
    }
    return true;
}

static bool add_pull(struct request *request, const Sounder__Pull *pull, const struct store *store,
                     struct error *error)
{
    struct pulled_run run = {pull->table, pull->n_keys};
    TRY(check_keys(&request->bytes, store, pull->table, pull->keys, pull->n_keys, error));
    TRY(ARRAY_PUSH(&request->pulls, run, error));
    return spool_append(&request->pulled_keys, pull->keys, pull->n_keys * sizeof(uint64_t), error);
}

static bool check_dense_counts(const struct request *request, const struct store *store,
                               struct error *error)
{
    for (size_t i = 0; i < request->push_count; i++) {
        const struct push *push = &request->pushes[i];
        size_t count =
            push->spooled ? push->spooled->dense.bytes / sizeof(float) : push->gradient.dense.count;
        bool short_of_values = !request->partial && push->gradient.examples > 0 &&
                               push->scaling.part != PART_ROWS && count < store->dense_count;
        if (short_of_values || count > store->dense_count) {
            return FAIL(error, STATUS_INVALID,
                        "a push has %zu dense values, and this pserver holds %zu", count,
                        store->dense_count);
        }
    }
    return true;
}

void request_init(struct request *request, struct spool_pool *pool)
{
    *request = (struct request){.pool = pool, .pulled_keys.pool = pool};
}

bool request_add(struct request *request, const Sounder__Request *piece, const struct store *store,
                 struct error *error)
{
    if (!request->partial) {
        request->bytes = store->dense_count * sizeof(float);
        request->push_count = 0;
        request->pulls.count = 0;
        spool_truncate(&request->pulled_keys, 0);
    }
    request->partial = piece->more;
    request->round = piece->round;
    request->pull_dense = piece->pull_dense;
    request->pull_bf16 = piece->pull_bf16;
    request->digest = piece->digest;
    if (piece->push) {
        TRY(add_push(request, piece->push, store, error));
    }
    for (size_t i = 0; i < piece->n_pulls; i++) {
        TRY(add_pull(request, piece->pulls[i], store, error));
    }
    return check_dense_counts(request, store, error);
}

void request_release_pushes(struct request *request)
{
    for (size_t i = 0; i < request->push_count; i++) {
        spooled_gradient_clear(request->pushes[i].spooled);
    }
}

void request_close(struct request *request)
{
    for (size_t i = 0; i < REQUEST_PUSHES_MAX; i++) {
        gradient_close(&request->pushes[i].gradient);
        spooled_gradient_destroy(request->pushes[i].spooled);
    }
    free(request->pulls.items);
    spool_close(&request->pulled_keys);
}

bool request_load(const Sounder__Load *load, struct store *store, struct error *error)
{
    if (store->dense_updates > 0 || store->sparse_updates > 0) {
        return FAIL(error, STATUS_REFUSED, "weights can be loaded only before the first update");
    }
    if (load->first_dense > store->dense_count ||
        load->n_dense > store->dense_count - load->first_dense) {
        return FAIL(error, STATUS_INVALID, "the load goes past this pserver's %zu dense weights",
                    store->dense_count);
    }
    uint64_t bytes = 0;
    struct push checked = {0};
    const Sounder__Rows *rows = load->rows;
    struct values dense = {.floats = load->dense, .count = load->n_dense};
    bool ok = append_values(&checked.gradient.dense, NULL, dense, "the dense weights", error);
    if (ok && rows) {
        ok = add_rows(&bytes, &checked, rows, store, error) &&
             sparse_table_write(store->tables[rows->table], rows->keys, rows->n_keys,
                                checked.gradient.tables[rows->table].values.items, error);
    }
    if (ok) {
        dense_table_write(store->dense, load->first_dense, load->n_dense, load->dense);
    }
    gradient_close(&checked.gradient);
    return ok;
}
