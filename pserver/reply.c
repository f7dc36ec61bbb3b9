#include "pserver/reply.h"

enum {
    KEYS_AT_ONCE = 2048
};

/* A piece holds dense values and then rows, end to end in `values`. */
struct writer {
    Sounder__Reply piece;
    float *values;
    size_t capacity;
};

static size_t used(const struct writer *writer)
{
    return writer->piece.n_dense + writer->piece.n_rows;
}

static size_t dense_left(const struct reply *reply, const struct store *store)
{
    return reply->request->pull_dense ? store->dense_count - reply->dense_sent : 0;
}

static void write_dense(struct writer *writer, struct reply *reply, struct store *store)
{
    writer->piece.n_dense = MIN(dense_left(reply, store), writer->capacity);
    dense_table_read(store->dense, reply->dense_sent, writer->piece.n_dense, writer->values);
    reply->dense_sent += writer->piece.n_dense;
}

/* Goes on until the piece is full, or every pull is answered. */
static bool write_rows(struct writer *writer, struct reply *reply, struct store *store,
                       struct error *error)
{
    const struct request *request = reply->request;
    for (; reply->pull < request->pulls.count; reply->pull++, reply->sent_of_pull = 0) {
        struct pulled_run run = request->pulls.items[reply->pull];
        size_t width = store->schema.tables[run.table].width;
        while (reply->sent_of_pull < run.count) {
            uint64_t keys[KEYS_AT_ONCE];
            size_t room = MIN((writer->capacity - used(writer)) / width, KEYS_AT_ONCE);
            size_t taken = MIN(run.count - reply->sent_of_pull, room);
            if (taken == 0) {
                return true;
            }
            TRY(spool_read(&request->pulled_keys, reply->keys_sent * sizeof *keys, keys,
                           taken * sizeof *keys, error));
            sparse_table_read(store->tables[run.table], keys, taken, writer->values + used(writer));
            writer->piece.n_rows += taken * width;
            reply->sent_of_pull += taken;
            reply->keys_sent += taken;
        }
    }
    return true;
}

static bool narrow(Sounder__Reply *piece, struct halves *halves, struct error *error)
{
    halves->count = 0;
    TRY(ARRAY_RESERVE(halves, piece->n_dense + piece->n_rows + 1, error));
    piece->dense_bf16 = values_narrow(halves, piece->dense, piece->n_dense);
    piece->rows_bf16 = values_narrow(halves, piece->rows, piece->n_rows);
    piece->n_dense = 0;
    piece->n_rows = 0;
    return true;
}

static bool send_last_piece(Sounder__Reply piece, const struct reply *reply, struct rpc_call *call,
                            struct store *store, struct error *error)
{
    const struct round_result *result = reply->result;
    piece.version = reply->version;
    Sounder__RoundResult totals = SOUNDER__ROUND_RESULT__INIT;
    if (result) {
        totals.examples = result->examples;
        totals.loss = result->loss;
        totals.dry = result->end_of_epoch;
        totals.bad_lines = result->bad_lines;
        piece.result = &totals;
    }
    Sounder__Digest fingerprint = SOUNDER__DIGEST__INIT;
    if (reply->request->digest) {
        struct digest digest = store_digest(store);
        fingerprint.hash_high = digest.hash[0];
        fingerprint.hash_low = digest.hash[1];
        fingerprint.rows = digest.rows;
        fingerprint.evicted_rows = digest.evicted_rows;
        fingerprint.non_finite = digest.non_finite;
        fingerprint.gradient_staleness_median = digest.staleness.median;
        fingerprint.gradient_staleness_max = digest.staleness.max;
        piece.digest = &fingerprint;
    }
    return rpc_call_send(call, &piece, error);
}

bool reply_send_piece(struct reply *reply, struct rpc_call *call, struct store *store,
                      struct reply_buffer *buffer, struct error *error)
{
    const struct request *request = reply->request;
    size_t capacity = reply->piece_bytes / (request->pull_bf16 ? sizeof(uint16_t) : sizeof(float));
    TRY(ARRAY_RESERVE(&buffer->floats, capacity, error));
    struct writer writer = {SOUNDER__REPLY__INIT, buffer->floats.items, capacity};
    write_dense(&writer, reply, store);
    TRY(write_rows(&writer, reply, store, error));
    reply->more = dense_left(reply, store) > 0 || reply->pull < request->pulls.count;

    Sounder__Reply *piece = &writer.piece;
    piece->more = reply->more;
    piece->dense = writer.values;
    piece->rows = writer.values + piece->n_dense;
    if (request->pull_bf16) {
        TRY(narrow(piece, &buffer->halves, error));
    }
    return reply->more ? rpc_call_send(call, piece, error)
                       : send_last_piece(*piece, reply, call, store, error);
}
