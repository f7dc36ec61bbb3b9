/* A piece points into the exchange's arrays, so values are copied once, when it is packed. */
#include "trainer/client/request_writer.h"

#include <assert.h>

enum {
    PIECE_PULLS_MAX = 64
};

struct writer {
    struct rpc_client *rpc;
    struct shard server;
    const struct schema *schema;
    struct halves *halves;
    size_t piece_bytes;
    size_t bytes;
    Sounder__Request piece;
    Sounder__Push push;
    Sounder__Scaling scaling;
    Sounder__Rows rows[TABLES_MAX];
    Sounder__Rows *row_list[TABLES_MAX];
    Sounder__Pull pulls[PIECE_PULLS_MAX];
    Sounder__Pull *pull_list[PIECE_PULLS_MAX];
};

static bool send_piece(struct writer *writer, struct error *error)
{
    bool ok = rpc_client_send(writer->rpc, writer->server.index, &writer->piece, error);
    writer->bytes = 0;
    writer->piece.push = NULL;
    writer->piece.n_pulls = 0;
    writer->push.n_dense = 0;
    writer->push.dense_bf16.len = 0;
    if (writer->halves) {
        writer->halves->count = 0;
    }
    writer->push.n_rows = 0;
    return ok;
}

/* Sets *taken to how many of the items in `left` go into this piece: at least one. */
static bool make_room(struct writer *writer, struct range left, size_t item_bytes, size_t *taken,
                      struct error *error)
{
    bool full = writer->bytes + item_bytes > writer->piece_bytes ||
                writer->piece.n_pulls == PIECE_PULLS_MAX;
    if (full) {
        TRY(send_piece(writer, error));
    }
    *taken = MIN(left.end - left.begin, (writer->piece_bytes - writer->bytes) / item_bytes);
    assert(*taken > 0);
    writer->bytes += *taken * item_bytes;
    return true;
}

static size_t value_bytes(const struct writer *writer)
{
    return writer->halves ? sizeof(uint16_t) : sizeof(float);
}

static bool write_dense(struct writer *writer, const struct floats *dense, struct error *error)
{
    struct range left = shard_dense(writer->server, dense->count);
    for (size_t taken; left.begin < left.end; left.begin += taken) {
        TRY(make_room(writer, left, value_bytes(writer), &taken, error));
        writer->piece.push = &writer->push;
        if (writer->halves) {
            writer->push.dense_bf16 =
                values_narrow(writer->halves, dense->items + left.begin, taken);
        } else {
            writer->push.dense = dense->items + left.begin;
            writer->push.n_dense = taken;
        }
    }
    return true;
}

/* Fills in the piece's next Rows with a run of keys and their values. */
static Sounder__Rows *describe_rows(struct writer *writer, size_t table, const uint64_t *keys,
                                    const float *values, struct range run)
{
    size_t width = writer->schema->tables[table].width;
    Sounder__Rows *rows = &writer->rows[writer->push.n_rows];
    writer->row_list[writer->push.n_rows++] = rows;
    sounder__rows__init(rows);
    rows->table = (uint32_t)table;
    rows->keys = (uint64_t *)keys + run.begin;
    rows->n_keys = run.end - run.begin;
    rows->values = (float *)values + run.begin * width;
    rows->n_values = rows->n_keys * width;
    return rows;
}

static bool write_rows(struct writer *writer, size_t table, const struct sparse_gradient *gradient,
                       struct error *error)
{
    size_t width = writer->schema->tables[table].width;
    struct range left = shard_keys(writer->server, gradient->keys.items, gradient->keys.count);
    for (size_t taken; left.begin < left.end; left.begin += taken) {
        TRY(make_room(writer, left, sizeof(uint64_t) + width * value_bytes(writer), &taken, error));
        writer->piece.push = &writer->push;
        Sounder__Rows *rows =
            describe_rows(writer, table, gradient->keys.items, gradient->values.items,
                          (struct range){left.begin, left.begin + taken});
        if (writer->halves) {
            rows->values_bf16 = values_narrow(writer->halves, rows->values, rows->n_values);
            rows->n_values = 0;
        }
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
    writer->push.rows = writer->row_list;
    writer->piece.push = &writer->push;
    TRY(write_dense(writer, &push->gradient.dense, error));
    for (size_t t = 0; t < writer->schema->table_count; t++) {
        TRY(write_rows(writer, t, &push->gradient.tables[t], error));
    }
    return true;
}

static bool write_pull(struct writer *writer, const struct row_pull *wanted, struct error *error)
{
    struct range left = shard_keys(writer->server, wanted->keys, wanted->count);
    for (size_t taken; left.begin < left.end; left.begin += taken) {
        TRY(make_room(writer, left, sizeof(uint64_t), &taken, error));
        Sounder__Pull *pull = &writer->pulls[writer->piece.n_pulls];
        writer->pull_list[writer->piece.n_pulls++] = pull;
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
    if (keys.begin < keys.end) {
        message.rows =
            describe_rows(writer, load->rows.table, load->rows.keys, load->rows.rows, keys);
    }
    writer->piece.load = &message;
    bool ok = send_piece(writer, error);
    writer->piece.load = NULL;
    return ok;
}

bool request_write(struct rpc_client *rpc, struct shard server, const struct schema *schema,
                   struct request_head head, const struct exchange *exchange, struct error *error)
{
    struct writer writer = {rpc,         server,           schema,
                            head.halves, head.piece_bytes, .piece = SOUNDER__REQUEST__INIT};
    if (exchange->order) {
        writer.piece.order = (Sounder__Order *)exchange->order;
        return send_piece(&writer, error);
    }
    if (exchange->load) {
        return send_load(&writer, exchange->load, error);
    }
    writer.piece.more = true;
    writer.piece.pulls = writer.pull_list;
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
    writer.piece.pull_dense = exchange->dense != NULL;
    writer.piece.digest = exchange->digest != NULL;
    return send_piece(&writer, error);
}
