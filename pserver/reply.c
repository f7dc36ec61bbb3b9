#include "pserver/reply.h"

/* A piece holds dense values and then rows, end to end in `values`. */
struct writer {
    struct rpc_call *call;
    Sounder__Reply piece;
    float *values;
    size_t capacity;
    struct halves *halves; /* NULL unless the reply is in bf16 */
};

static size_t used(const struct writer *writer)
{
    return writer->piece.n_dense + writer->piece.n_rows;
}

static bool send_piece(struct writer *writer, bool more, struct error *error)
{
    writer->piece.more = more;
    writer->piece.dense = writer->values;
    writer->piece.rows = writer->values + writer->piece.n_dense;
    if (writer->halves) {
        Sounder__Reply *piece = &writer->piece;
        writer->halves->count = 0;
        piece->dense_bf16 = values_narrow(writer->halves, piece->dense, piece->n_dense);
        piece->rows_bf16 = values_narrow(writer->halves, piece->rows, piece->n_rows);
        piece->n_dense = 0;
        piece->n_rows = 0;
    }
    bool ok = rpc_call_send(writer->call, &writer->piece, error);
    sounder__reply__init(&writer->piece);
    return ok;
}

/* Sets *taken to how many of `count` items of `width` values fit now: at least one. */
static bool make_room(struct writer *writer, size_t count, size_t width, size_t *taken,
                      struct error *error)
{
    bool ok = used(writer) + width <= writer->capacity || send_piece(writer, true, error);
    *taken = MIN(count, (writer->capacity - used(writer)) / width);
    return ok;
}

static bool write_dense(struct writer *writer, struct store *store, struct error *error)
{
    for (size_t done = 0, taken; done < store->dense_count; done += taken) {
        TRY(make_room(writer, store->dense_count - done, 1, &taken, error));
        dense_table_read(store->dense, done, taken, writer->values + used(writer));
        writer->piece.n_dense += taken;
    }
    return true;
}

static bool write_rows(struct writer *writer, const struct request *request, struct store *store,
                       struct error *error)
{
    const uint64_t *keys = request->pulled_keys.items;
    for (size_t i = 0; i < request->pulls.count; i++) {
        struct pulled_run run = request->pulls.items[i];
        size_t width = store->schema.tables[run.table].width;
        for (size_t done = 0, taken; done < run.count; done += taken, keys += taken) {
            TRY(make_room(writer, run.count - done, width, &taken, error));
            sparse_table_read(store->tables[run.table], keys, taken, writer->values + used(writer));
            writer->piece.n_rows += taken * width;
        }
    }
    return true;
}

bool reply_send(struct rpc_call *call, const struct request *request, struct store *store,
                const struct round_result *result, struct reply_buffer *buffer, struct error *error)
{
    size_t capacity = RPC_PIECE_BYTES / (request->pull_bf16 ? sizeof(uint16_t) : sizeof(float));
    struct halves *halves = request->pull_bf16 ? &buffer->halves : NULL;
    TRY(ARRAY_RESERVE(&buffer->floats, capacity, error));
    if (halves) {
        TRY(ARRAY_RESERVE(halves, capacity, error));
    }
    struct writer writer = {.call = call,
                            .piece = SOUNDER__REPLY__INIT,
                            .values = buffer->floats.items,
                            .capacity = capacity,
                            .halves = halves};
    uint64_t version = store_version(store);
    if (request->pull_dense) {
        TRY(write_dense(&writer, store, error));
    }
    TRY(write_rows(&writer, request, store, error));
    writer.piece.version = version;
    Sounder__RoundResult totals = SOUNDER__ROUND_RESULT__INIT;
    if (result) {
        totals.examples = result->examples;
        totals.loss = result->loss;
        totals.dry = result->end_of_epoch;
        totals.bad_lines = result->bad_lines;
        writer.piece.result = &totals;
    }
    Sounder__Digest fingerprint = SOUNDER__DIGEST__INIT;
    if (request->digest) {
        struct digest digest = store_digest(store);
        fingerprint.hash_high = digest.hash[0];
        fingerprint.hash_low = digest.hash[1];
        fingerprint.rows = digest.rows;
        fingerprint.evicted_rows = digest.evicted_rows;
        fingerprint.non_finite = digest.non_finite;
        fingerprint.gradient_staleness_median = digest.staleness.median;
        fingerprint.gradient_staleness_max = digest.staleness.max;
        writer.piece.digest = &fingerprint;
    }
    return send_piece(&writer, false, error);
}
