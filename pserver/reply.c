/* A piece holds dense values and then rows. Floats are read straight into the outgoing message. */
#include "pserver/reply.h"

#include "common/cluster/values.h"

enum {
    KEYS_AT_ONCE = 2048,
    NARROWED_AT_ONCE = 2 * ROW_WIDTH_MAX
};

struct piece {
    struct reply *reply;
    struct store *store;
    size_t dense_count;
    size_t row_values;
    struct pull_place end;
};

/* Takes what there is room for. */
static struct piece plan_piece(struct reply *reply, struct store *store)
{
    const struct request *request = reply->request;
    size_t room = reply->piece_bytes / value_bytes(request->pull_bf16);
    size_t dense_left = request->pull_dense ? store->dense_count - reply->dense_sent : 0;
    struct piece piece = {reply, store, MIN(dense_left, room), .end = reply->next};
    for (; piece.end.pull < request->pulls.count; piece.end.pull++, piece.end.key = 0) {
        struct pulled_run run = request->pulls.items[piece.end.pull];
        size_t width = store->schema.tables[run.table].width;
        size_t taken =
            MIN(run.count - piece.end.key, (room - piece.dense_count - piece.row_values) / width);
        piece.row_values += taken * width;
        piece.end.key += taken;
        if (piece.end.key < run.count) {
            break;
        }
    }
    reply->more = piece.dense_count < dense_left || piece.end.pull < request->pulls.count;
    return piece;
}

static void write_dense(const struct piece *piece, void *to)
{
    struct reply *reply = piece->reply;
    float floats[NARROWED_AT_ONCE];
    if (!reply->request->pull_bf16) {
        dense_table_read(piece->store->dense, reply->dense_sent, piece->dense_count, to);
    }
    for (size_t done = 0, taken; reply->request->pull_bf16 && done < piece->dense_count;
         done += taken) {
        taken = MIN(piece->dense_count - done, COUNT_OF(floats));
        dense_table_read(piece->store->dense, reply->dense_sent + done, taken, floats);
        to = values_write(to, true, floats, taken);
    }
    reply->dense_sent += piece->dense_count;
}

/* Reads the rows of the next keys, and keeps those if the request says so. */
static bool read_rows(const struct piece *piece, size_t table, size_t count, float *rows,
                      struct error *error)
{
    struct reply *reply = piece->reply;
    bool keeps = reply->request->keeps && !piece->store->schema.tables[table].frozen;
    struct kept_pull *kept = keeps ? &reply->request->keeps[table] : NULL;
    uint64_t own_keys[KEYS_AT_ONCE];
    uint64_t *keys = own_keys;
    if (kept) {
        size_t held = kept->keys.count;
        TRY(ARRAY_RESERVE(&kept->handles, held + count, error));
        TRY(ARRAY_RESIZE(&kept->keys, held + count, error));
        keys = kept->keys.items + held;
    }
    TRY(spool_read(&reply->request->pulled_keys, reply->keys_sent * sizeof *keys, keys,
                   count * sizeof *keys, error));
    sparse_table_read_handles(piece->store->tables[table], keys, count, rows,
                              kept ? &kept->handles : NULL);
    reply->keys_sent += count;
    return true;
}

static bool write_rows(const struct piece *piece, char *to, struct error *error)
{
    const struct request *request = piece->reply->request;
    struct pull_place *next = &piece->reply->next;
    bool bf16 = request->pull_bf16;
    float floats[NARROWED_AT_ONCE];
    while (next->pull < piece->end.pull || next->key < piece->end.key) {
        struct pulled_run run = request->pulls.items[next->pull];
        size_t width = piece->store->schema.tables[run.table].width;
        size_t left = (next->pull < piece->end.pull ? run.count : piece->end.key) - next->key;
        size_t taken = MIN(left, MIN(KEYS_AT_ONCE, bf16 ? COUNT_OF(floats) / width : SIZE_MAX));
        if (taken == 0) {
            *next = (struct pull_place){next->pull + 1, 0};
            continue;
        }
        TRY(read_rows(piece, run.table, taken, bf16 ? floats : (void *)to, error));
        if (bf16) {
            values_write(to, true, floats, taken * width);
        }
        to += taken * width * value_bytes(bf16);
        next->key += taken;
    }
    return true;
}

static bool fill_piece(void *context, const struct rpc_bulk_field *fields, struct error *error)
{
    write_dense(context, fields[0].bytes);
    return write_rows(context, fields[1].bytes, error);
}

static bool send_last_piece(const struct piece *piece, const struct rpc_bulk *bulk,
                            struct rpc_call *call, struct error *error)
{
    const struct reply *reply = piece->reply;
    const struct round_result *result = reply->result;
    Sounder__Reply message = SOUNDER__REPLY__INIT;
    message.version = reply->version;
    message.kept = reply->request->keeps != NULL;
    Sounder__RoundResult totals = SOUNDER__ROUND_RESULT__INIT;
    if (result) {
        totals.examples = result->examples;
        totals.loss = result->loss;
        totals.dry = result->end_of_epoch;
        totals.bad_lines = result->bad_lines;
        message.result = &totals;
    }
    Sounder__Digest fingerprint = SOUNDER__DIGEST__INIT;
    if (reply->request->digest) {
        struct digest digest = store_digest(piece->store);
        fingerprint.hash_high = digest.hash[0];
        fingerprint.hash_low = digest.hash[1];
        fingerprint.rows = digest.rows;
        fingerprint.evicted_rows = digest.evicted_rows;
        fingerprint.non_finite = digest.non_finite;
        fingerprint.gradient_staleness_median = digest.staleness.median;
        fingerprint.gradient_staleness_max = digest.staleness.max;
        message.digest = &fingerprint;
    }
    return rpc_call_send_bulk(call, &message, bulk, error);
}

bool reply_send_piece(struct reply *reply, struct rpc_call *call, struct store *store,
                      struct error *error)
{
    bool bf16 = reply->request->pull_bf16;
    struct piece piece = plan_piece(reply, store);
    struct rpc_bulk bulk = {
        {{bf16 ? REPLY_DENSE_BF16 : REPLY_DENSE, .length = piece.dense_count * value_bytes(bf16)},
         {bf16 ? REPLY_ROWS_BF16 : REPLY_ROWS, .length = piece.row_values * value_bytes(bf16)}},
        fill_piece,
        &piece};
    if (!reply->more) {
        return send_last_piece(&piece, &bulk, call, error);
    }
    Sounder__Reply message = SOUNDER__REPLY__INIT;
    message.more = true;
    return rpc_call_send_bulk(call, &message, &bulk, error);
}
