/* A piece points into the exchange's arrays, so values are copied once, when it is packed. */
#include "trainer/client/request_writer.h"

#include <assert.h>

#include "common/cluster/values.h"

enum {
    PIECE_RUNS_MAX = 256 /* of pushed rows, and likewise of pulled ones */
};

/* What a piece points to. Each entry is set when it is used, so none of it needs zeroing. */
struct piece_parts {
    struct floats values[1 + PIECE_RUNS_MAX]; /* borrowed runs, for Request.values */
    Sounder__Rows rows[PIECE_RUNS_MAX];
    Sounder__Rows *row_list[PIECE_RUNS_MAX];
    Sounder__Pull pulls[PIECE_RUNS_MAX];
    Sounder__Pull *pull_list[PIECE_RUNS_MAX];
};

struct writer {
    struct rpc_client *rpc;
    struct shard server;
    const struct schema *schema;
    struct request_head head;
    struct piece_parts *parts;
    size_t bytes;
    size_t value_runs;
    Sounder__Request piece;
    Sounder__Push push;
    Sounder__Scaling scaling;
};

static bool fill_values(void *context, const struct rpc_bulk_field *fields, struct error *error)
{
    (void)error;
    const struct writer *writer = context;
    void *at = fields[0].bytes;
    for (size_t i = 0; i < writer->value_runs; i++) {
        at = values_write(at, writer->head.push_bf16, writer->parts->values[i].items,
                          writer->parts->values[i].count);
    }
    return true;
}

static bool send_piece(struct writer *writer, struct error *error)
{
    struct rpc_bulk bulk = {{{.number = REQUEST_VALUES}}, fill_values, writer};
    for (size_t i = 0; i < writer->value_runs; i++) {
        bulk.fields[0].length +=
            writer->parts->values[i].count * value_bytes(writer->head.push_bf16);
    }
    writer->piece.values_are_bf16 = writer->head.push_bf16;
    bool ok = rpc_client_send_bulk(writer->rpc, writer->server.index, &writer->piece, &bulk, error);
    writer->bytes = 0;
    writer->value_runs = 0;
    writer->piece.push = NULL;
    writer->piece.n_pulls = 0;
    writer->push.dense_count = 0;
    writer->push.n_rows = 0;
    return ok;
}

/* Sets *taken to how many of the items in `left` go into this piece: at least one. */
static bool make_room(struct writer *writer, struct range left, size_t item_bytes, size_t *taken,
                      struct error *error)
{
    bool full = writer->bytes + item_bytes > writer->head.piece_bytes ||
                writer->push.n_rows == PIECE_RUNS_MAX || writer->piece.n_pulls == PIECE_RUNS_MAX;
    if (full) {
        TRY(send_piece(writer, error));
    }
    *taken = MIN(left.end - left.begin, (writer->head.piece_bytes - writer->bytes) / item_bytes);
    assert(*taken > 0);
    writer->bytes += *taken * item_bytes;
    return true;
}

static void add_values(struct writer *writer, float *values, size_t count)
{
    assert(writer->value_runs < COUNT_OF(writer->parts->values));
    writer->parts->values[writer->value_runs++] = (struct floats){.items = values, .count = count};
    writer->piece.push = &writer->push;
}

static bool write_dense(struct writer *writer, const struct floats *dense, struct error *error)
{
    struct range left = shard_dense(writer->server, dense->count);
    for (size_t taken; left.begin < left.end; left.begin += taken) {
        TRY(make_room(writer, left, value_bytes(writer->head.push_bf16), &taken, error));
        writer->push.dense_count = (uint32_t)taken;
        add_values(writer, dense->items + left.begin, taken);
    }
    return true;
}

static bool write_rows(struct writer *writer, size_t table, const struct sparse_gradient *gradient,
                       struct error *error)
{
    size_t width = writer->schema->tables[table].width;
    size_t key_bytes = writer->head.kept_pull ? 0 : sizeof(uint64_t);
    size_t row_bytes = key_bytes + width * value_bytes(writer->head.push_bf16);
    struct range left = shard_keys(writer->server, gradient->keys.items, gradient->keys.count);
    for (size_t taken; left.begin < left.end; left.begin += taken) {
        TRY(make_room(writer, left, row_bytes, &taken, error));
        Sounder__Rows *rows = &writer->parts->rows[writer->push.n_rows];
        writer->parts->row_list[writer->push.n_rows++] = rows;
        sounder__rows__init(rows);
        rows->table = (uint32_t)table;
        rows->count = (uint32_t)taken;
        rows->kept_pull = writer->head.kept_pull;
        rows->keys = gradient->keys.items + left.begin;
        rows->n_keys = key_bytes ? taken : 0;
        add_values(writer, gradient->values.items + left.begin * width, taken * width);
    }
    return true;
}

static bool write_push(struct writer *writer, const struct push *push, struct error *error)
{
    if (writer->piece.push) {
        TRY(send_piece(writer, error));
    }
    sounder__push__init(&writer->push);
    writer->push.first_slice = push->first_slice;
    writer->push.slices = push->slices;
    writer->push.dry = push->end_of_epoch;
    writer->push.bad_lines = push->bad_lines;
    writer->push.examples = push->gradient.examples;
    writer->push.loss = push->gradient.loss;
    writer->push.version = push->gradient.version;
    if (push->slices == 0) {
        sounder__scaling__init(&writer->scaling);
        writer->scaling.factor = push->scaling.factor;
        writer->scaling.means = push->scaling.means;
        writer->scaling.batches = push->scaling.batches;
        writer->scaling.part = (Sounder__Part)push->scaling.part;
        writer->scaling.damped = push->scaling.damped;
        writer->push.scaling = &writer->scaling;
    }
    writer->push.rows = writer->parts->row_list;
    writer->piece.push = &writer->push;
    TRY(write_dense(writer, &push->gradient.dense, error));
    for (size_t t = 0; t < push->gradient.table_count; t++) {
        TRY(write_rows(writer, t, &push->gradient.tables[t], error));
    }
    return true;
}

static bool write_pull(struct writer *writer, const struct row_pull *wanted, struct error *error)
{
    struct range left = shard_keys(writer->server, wanted->keys, wanted->count);
    for (size_t taken; left.begin < left.end; left.begin += taken) {
        TRY(make_room(writer, left, sizeof(uint64_t), &taken, error));
        Sounder__Pull *pull = &writer->parts->pulls[writer->piece.n_pulls];
        writer->parts->pull_list[writer->piece.n_pulls++] = pull;
        sounder__pull__init(pull);
        pull->table = (uint32_t)wanted->table;
        pull->keys = (uint64_t *)wanted->keys + left.begin;
        pull->n_keys = taken;
    }
    return true;
}

static bool send_load(struct writer *writer, const struct load *load, struct error *error)
{
    Sounder__Load message = SOUNDER__LOAD__INIT;
    struct range own = shard_dense(writer->server, schema_dense_count(writer->schema));
    size_t begin = MAX(own.begin, load->first_dense);
    size_t end = MIN(own.end, load->first_dense + load->dense_count);
    if (begin < end) {
        message.first_dense = begin - own.begin;
        message.dense = (float *)load->dense + (begin - load->first_dense);
        message.n_dense = end - begin;
    }
    struct range keys = shard_keys(writer->server, load->rows.keys, load->rows.count);
    Sounder__Rows rows = SOUNDER__ROWS__INIT;
    if (keys.begin < keys.end) {
        size_t width = writer->schema->tables[load->rows.table].width;
        rows.table = (uint32_t)load->rows.table;
        rows.keys = (uint64_t *)load->rows.keys + keys.begin;
        rows.n_keys = keys.end - keys.begin;
        rows.values = load->rows.rows + keys.begin * width;
        rows.n_values = rows.n_keys * width;
        message.rows = &rows;
    }
    writer->piece.load = &message;
    bool ok = send_piece(writer, error);
    writer->piece.load = NULL;
    return ok;
}

bool request_write(struct rpc_client *rpc, struct shard server, const struct schema *schema,
                   struct request_head head, const struct exchange *exchange, struct error *error)
{
    struct piece_parts parts;
    struct writer writer = {rpc, server, schema, head, &parts, .piece = SOUNDER__REQUEST__INIT};
    if (exchange->order) {
        writer.piece.order = (Sounder__Order *)exchange->order;
        return send_piece(&writer, error);
    }
    if (exchange->load) {
        return send_load(&writer, exchange->load, error);
    }
    writer.piece.more = true;
    writer.piece.pulls = parts.pull_list;
    for (size_t i = 0; i < exchange->push_count; i++) {
        TRY(write_push(&writer, exchange->pushes[i], error));
    }
    for (size_t i = 0; i < exchange->pulls.count; i++) {
        TRY(write_pull(&writer, &exchange->pulls.items[i], error));
    }
    writer.piece.more = false;
    writer.piece.round = head.round;
    writer.piece.tally = head.progress;
    writer.piece.pull_bf16 = head.pull_bf16;
    writer.piece.keep_pull = head.keep_pull;
    writer.piece.pull_dense = exchange->dense != NULL;
    writer.piece.digest = exchange->digest != NULL;
    return send_piece(&writer, error);
}
