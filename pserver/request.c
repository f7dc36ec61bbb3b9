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

static bool check_table(const struct store *store, uint32_t table, struct error *error)
{
    if (table >= store->schema.table_count) {
        return FAIL(error, STATUS_INVALID, "there is no table %u", table);
    }
    return true;
}

static bool check_keys(const struct store *store, const uint64_t *keys, size_t count,
                       struct error *error)
{
    struct range ours = shard_range(store->shard, PARTITIONS);
    for (size_t i = 0; i < count; i++) {
        if (key_partition(keys[i]) - ours.begin >= ours.end - ours.begin) {
            return FAIL(error, STATUS_INVALID, "key %" PRIu64 " belongs to another pserver",
                        keys[i]);
        }
    }
    return true;
}

static bool count_rows(uint64_t *total, size_t count, size_t width, struct error *error)
{
    size_t row_bytes = sizeof(uint64_t) + width * sizeof(float);
    return count_bytes(total, sizeof(struct pulled_run) + count * row_bytes, error);
}

/* The three forms in which a message can give a run of values. */
struct value_fields {
    const float *floats;
    size_t float_count;
    ProtobufCBinaryData halves;
    size_t bulk_count; /* the next so many of Request.values */
};

static bool find_values(struct value_fields fields, struct values *bulk, const char *owner,
                        struct values *values, struct error *error)
{
    int forms = (fields.float_count > 0) + (fields.halves.len > 0) + (fields.bulk_count > 0);
    if (forms > 1 || fields.halves.len % 2) {
        return FAIL(error, STATUS_INVALID,
                    "the values of %s are in both forms, or in half a bfloat16", owner);
    }
    if (fields.bulk_count > values_left(bulk)) {
        return FAIL(error, STATUS_INVALID, "Request.values lacks values of %s", owner);
    }
    if (fields.bulk_count > 0) {
        *values = *bulk;
        values->bytes.left = fields.bulk_count * value_bytes(bulk->bf16);
        rpc_read(&bulk->bytes, NULL, values->bytes.left);
    } else if (fields.halves.len > 0) {
        *values = (struct values){rpc_reader_of(fields.halves.data, fields.halves.len), true};
    } else {
        *values = (struct values){rpc_reader_of(fields.floats, fields.float_count * sizeof(float)),
                                  false};
    }
    return true;
}

static bool read_finite(float *to, struct values *values, size_t count, const char *owner,
                        struct error *error)
{
    values_read(values, to, count);
    if (!simd->all_finite(to, count)) {
        return FAIL(error, STATUS_INVALID, "a value of %s is not finite", owner);
    }
    return true;
}

/* Appends them to the spool if there is one, and otherwise to the array. */
static bool append_values(struct floats *array, struct spool *spool, struct values values,
                          const char *owner, struct error *error)
{
    size_t count = values_left(&values);
    if (count == 0) {
        return true;
    }
    if (!spool) {
        size_t held = array->count;
        TRY(ARRAY_RESIZE(array, held + count, error));
        return read_finite(array->items + held, &values, count, owner, error);
    }
    float block[SPOOL_BLOCK_BYTES / sizeof(float)];
    for (size_t done = 0, taken; done < count; done += taken) {
        size_t room = COUNT_OF(block) - spool->bytes / sizeof(float) % COUNT_OF(block);
        taken = MIN(count - done, room);
        TRY(read_finite(block, &values, taken, owner, error));
        TRY(spool_append(spool, block, taken * sizeof(float), error));
    }
    return true;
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

/* Points `keys` at the kept ones that `rows` stands for, and adds their handles to the push. */
static bool take_kept_keys(const struct request *request, const Sounder__Rows *rows,
                           struct push *push, struct keys *keys, struct error *error)
{
    struct sparse_gradient *table = push->spooled ? NULL : &push->gradient.tables[rows->table];
    size_t first = table ? table->keys.count : 0;
    const struct kept_pulls *pulls =
        rows->kept_pull <= REQUEST_KEPT_PULLS ? &request->kept[rows->kept_pull - 1] : NULL;
    const struct kept_pull *kept =
        table && pulls && rows->table < pulls->count ? &pulls->items[rows->table] : NULL;
    if (!kept || rows->n_keys > 0 || rows->count == 0 || first + rows->count > kept->keys.count) {
        return FAIL(error, STATUS_INVALID,
                    "kept_pull %u comes with keys, or this stream has no such keys of table %u",
                    rows->kept_pull, rows->table);
    }
    *keys = (struct keys){.items = kept->keys.items + first, .count = rows->count};
    bool same_origin = first == 0 || table->handles.origin == kept->handles.origin;
    table->handles.origin = same_origin ? kept->handles.origin : 0;
    return ARRAY_APPEND(&table->handles, kept->handles.items + first, rows->count, error);
}

/* Finds the values of `keys`, and checks that those ascend from `before`, unless that is NULL. */
static bool find_rows(const Sounder__Rows *rows, struct keys keys, const uint64_t *before,
                      const struct store *store, struct values *bulk, struct values *values,
                      struct error *error)
{
    const struct table_spec *spec = &store->schema.tables[rows->table];
    struct value_fields fields = {rows->values, rows->n_values, rows->values_bf16,
                                  rows->count * spec->width};
    TRY(check_keys(store, rows->keys, rows->n_keys, error));
    TRY(find_values(fields, bulk, spec->name, values, error));
    if (values_left(values) != keys.count * spec->width) {
        return FAIL(error, STATUS_INVALID, "%zu keys of %s come with %zu values, not %zu each",
                    keys.count, spec->name, values_left(values), spec->width);
    }
    if (!keys_ascend(before, keys.items, keys.count)) {
        return FAIL(error, STATUS_INVALID, "the keys of %s are not strictly ascending", spec->name);
    }
    return true;
}

/* NULL if the push has no key of that table yet. */
static const uint64_t *last_key(const struct push *push, size_t table)
{
    if (push->spooled) {
        const struct spooled_rows *rows = &push->spooled->tables[table];
        return rows->runs.count > 0 ? &rows->last_key : NULL;
    }
    const struct keys *keys = &push->gradient.tables[table].keys;
    return keys->count > 0 ? &keys->items[keys->count - 1] : NULL;
}

static bool add_rows(struct request *request, struct push *push, const Sounder__Rows *rows,
                     struct values *bulk, const struct store *store, struct error *error)
{
    TRY(check_table(store, rows->table, error));
    TRY(store_check_trainable(store, rows->table, MAX(rows->n_keys, rows->count), error));
    const struct table_spec *spec = &store->schema.tables[rows->table];
    struct keys keys = {.items = rows->keys, .count = rows->n_keys};
    if (rows->kept_pull) {
        TRY(take_kept_keys(request, rows, push, &keys, error));
    }
    TRY(count_rows(&request->bytes, keys.count, spec->width, error));
    struct values values;
    TRY(find_rows(rows, keys, last_key(push, rows->table), store, bulk, &values, error));
    if (push->spooled) {
        TRY(spooled_gradient_add_keys(push->spooled, rows->table, keys.items, keys.count, error));
        return append_values(NULL, &push->spooled->rows, values, spec->name, error);
    }
    struct sparse_gradient *table = &push->gradient.tables[rows->table];
    TRY(ARRAY_APPEND(&table->keys, keys.items, keys.count, error));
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
static struct push *push_for(struct request *request, const Sounder__Push *part, size_t table_count,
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
        push->spooled = spooled_gradient_create(request->pool, table_count, error);
        if (!push->spooled) {
            return NULL;
        }
    }
    if (!push->spooled && !gradient_size_tables(&push->gradient, table_count, error)) {
        return NULL;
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

static bool add_push(struct request *request, const Sounder__Push *part, struct values *bulk,
                     const struct store *store, struct error *error)
{
    struct push *push = push_for(request, part, store->schema.table_count, error);
    TRY(push);
    struct gradient *gradient = &push->gradient;
    struct value_fields fields = {part->dense, part->n_dense, part->dense_bf16, part->dense_count};
    struct values dense;
    TRY(find_values(fields, bulk, "the dense weights", &dense, error));
    size_t dense_count = values_left(&dense);
    if (gradient->examples == 0 && (dense_count || part->n_rows || part->loss != 0)) {
        return FAIL(error, STATUS_INVALID, "a push of no examples holds values");
    }
    if ((push->scaling.part == PART_ROWS && dense_count) ||
        (push->scaling.part == PART_DENSE && part->n_rows)) {
        return FAIL(error, STATUS_INVALID, "a push holds values outside its part");
    }
    TRY(count_bytes(&request->bytes, dense_count * sizeof(float), error));
    struct spool *spool = push->spooled ? &push->spooled->dense : NULL;
    TRY(append_values(&gradient->dense, spool, dense, "the dense weights", error));
    for (size_t i = 0; i < part->n_rows; i++) {
        TRY(add_rows(request, push, part->rows[i], bulk, store, error));
    }
    return true;
}

static bool add_pull(struct request *request, const Sounder__Pull *pull, const struct store *store,
                     struct error *error)
{
    struct pulled_run run = {pull->table, pull->n_keys};
    TRY(check_table(store, pull->table, error));
    TRY(check_keys(store, pull->keys, pull->n_keys, error));
    TRY(count_rows(&request->bytes, pull->n_keys, store->schema.tables[pull->table].width, error));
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

static bool choose_kept_pull(struct request *request, uint32_t number, size_t table_count,
                             struct error *error)
{
    if (number > REQUEST_KEPT_PULLS) {
        return FAIL(error, STATUS_INVALID, "keep_pull is above %d", REQUEST_KEPT_PULLS);
    }
    request->keeps = NULL;
    if (number == 0 || request->partial || spool_pool_is_limited(request->pool)) {
        return true;
    }
    struct kept_pulls *kept = &request->kept[number - 1];
    while (kept->count < table_count) {
        TRY(ARRAY_PUSH(kept, (struct kept_pull){0}, error));
    }
    for (size_t t = 0; t < table_count; t++) {
        kept->items[t].keys.count = 0;
        kept->items[t].handles.count = 0;
    }
    request->keeps = kept->items;
    return true;
}

bool request_add(struct request *request, const Sounder__Request *piece, struct rpc_reader values,
                 const struct store *store, struct error *error)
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
    struct values bulk = {values, piece->values_are_bf16};
    if (piece->push) {
        TRY(add_push(request, piece->push, &bulk, store, error));
    }
    if (bulk.bytes.left > 0) {
        return FAIL(error, STATUS_INVALID, "Request.values holds more than the push counts");
    }
    TRY(choose_kept_pull(request, piece->keep_pull, store->schema.table_count, error));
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
    for (size_t i = 0; i < REQUEST_KEPT_PULLS; i++) {
        struct kept_pulls *kept = &request->kept[i];
        for (size_t t = 0; t < kept->count; t++) {
            free(kept->items[t].keys.items);
            free(kept->items[t].handles.items);
        }
        free(kept->items);
    }
    free(request->pulls.items);
    spool_close(&request->pulled_keys);
}

/* `checked` is scratch memory. */
static bool load_rows(const Sounder__Rows *rows, struct store *store, struct floats *checked,
                      struct error *error)
{
    TRY(check_table(store, rows->table, error));
    if (rows->kept_pull) {
        return FAIL(error, STATUS_INVALID, "a load has no kept_pull");
    }
    struct keys keys = {.items = rows->keys, .count = rows->n_keys};
    struct values values;
    TRY(find_rows(rows, keys, NULL, store, &(struct values){0}, &values, error));
    checked->count = 0;
    TRY(append_values(checked, NULL, values, store->schema.tables[rows->table].name, error));
    return sparse_table_write(store->tables[rows->table], keys.items, keys.count, checked->items,
                              error);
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
    struct floats checked = {0};
    struct values dense = {rpc_reader_of(load->dense, load->n_dense * sizeof(float)), false};
    bool ok = append_values(&checked, NULL, dense, "the dense weights", error);
    if (ok && load->rows) {
        ok = load_rows(load->rows, store, &checked, error);
    }
    if (ok) {
        dense_table_write(store->dense, load->first_dense, load->n_dense, load->dense);
    }
    free(checked.items);
    return ok;
}
