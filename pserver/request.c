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

static bool append_values(struct floats *to, struct values values, const char *owner,
                          struct error *error)
{
    if (values.malformed) {
        return FAIL(error, STATUS_INVALID,
                    "the values of %s are in both forms, or in half a bfloat16", owner);
    }
    if (values.count == 0) {
        return true;
    }
    TRY(ARRAY_RESERVE(to, to->count + values.count, error));
    float *added = to->items + to->count;
    values_read(added, values, 0, values.count);
    to->count += values.count;
    if (!simd->all_finite(added, values.count)) {
        return FAIL(error, STATUS_INVALID, "a value of %s is not finite", owner);
    }
    return true;
}

static bool add_rows(uint64_t *total, struct gradient *gradient, const Sounder__Rows *rows,
                     const struct store *store, struct error *error)
{
    TRY(check_keys(total, store, rows->table, rows->keys, rows->n_keys, error));
    const struct table_spec *spec = &store->schema.tables[rows->table];
    struct values values = VALUES_OF(rows, values);
    if (values.count != rows->n_keys * spec->width) {
        return FAIL(error, STATUS_INVALID, "%zu keys of %s come with %zu values, not %zu each",
                    rows->n_keys, spec->name, values.count, spec->width);
    }
    struct sparse_gradient *table = &gradient->tables[rows->table];
    size_t first = MAX(table->keys.count, 1);
    TRY(ARRAY_APPEND(&table->keys, rows->keys, rows->n_keys, error));
    for (size_t i = first; i < table->keys.count; i++) {
        if (table->keys.items[i - 1] >= table->keys.items[i]) {
            return FAIL(error, STATUS_INVALID, "the keys of %s are not strictly ascending",
                        spec->name);
        }
    }
    return append_values(&table->values, values, spec->name, error);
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
                                .part = (enum gradient_part)message->part};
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
    TRY(append_values(&gradient->dense, dense, "the dense weights", error));
    for (size_t i = 0; i < part->n_rows; i++) {
        TRY(add_rows(&request->bytes, gradient, part->rows[i], store, error));
    }
    return true;
}

static bool add_pull(struct request *request, const Sounder__Pull *pull, const struct store *store,
                     struct error *error)
{
    struct pulled_run run = {pull->table, pull->n_keys};
    TRY(check_keys(&request->bytes, store, pull->table, pull->keys, pull->n_keys, error));
    TRY(ARRAY_PUSH(&request->pulls, run, error));
    return ARRAY_APPEND(&request->pulled_keys, pull->keys, pull->n_keys, error);
}

static bool check_dense_counts(const struct request *request, const struct store *store,
                               struct error *error)
{
    for (size_t i = 0; i < request->push_count; i++) {
        const struct gradient *gradient = &request->pushes[i].gradient;
        bool short_of_values = !request->partial && gradient->examples > 0 &&
                               request->pushes[i].scaling.part != PART_ROWS &&
                               gradient->dense.count < store->dense_count;
        if (short_of_values || gradient->dense.count > store->dense_count) {
            return FAIL(error, STATUS_INVALID,
                        "a push has %zu dense values, and this pserver holds %zu",
                        gradient->dense.count, store->dense_count);
        }
    }
    return true;
}

bool request_add(struct request *request, const Sounder__Request *piece, const struct store *store,
                 struct error *error)
{
    if (!request->partial) {
        request->bytes = store->dense_count * sizeof(float);
        request->push_count = 0;
        request->pulls.count = 0;
        request->pulled_keys.count = 0;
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

void request_close(struct request *request)
{
    for (size_t i = 0; i < REQUEST_PUSHES_MAX; i++) {
        gradient_close(&request->pushes[i].gradient);
    }
    free(request->pulls.items);
    free(request->pulled_keys.items);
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
    struct gradient checked = {0};
    const Sounder__Rows *rows = load->rows;
    struct values dense = {.floats = load->dense, .count = load->n_dense};
    bool ok = append_values(&checked.dense, dense, "the dense weights", error);
    if (ok && rows) {
        ok = add_rows(&bytes, &checked, rows, store, error) &&
             sparse_table_write(store->tables[rows->table], rows->keys, rows->n_keys,
                                checked.tables[rows->table].values.items, error);
    }
    if (ok) {
        dense_table_write(store->dense, load->first_dense, load->n_dense, load->dense);
    }
    gradient_close(&checked);
    return ok;
}
