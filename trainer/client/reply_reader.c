#include "trainer/client/reply_reader.h"

#include "common/cluster/values.h"

#include <string.h>

/* Moves on to a pull that still lacks values. False if none does. */
static bool wants_rows(struct reply_reader *reader)
{
    const struct row_pulls *pulls = &reader->exchange->pulls;
    while (reader->rows_left == 0 && reader->next_pull < pulls->count) {
        const struct row_pull *pull = &pulls->items[reader->next_pull++];
        struct range keys = shard_keys(reader->server, pull->keys, pull->count);
        size_t width = reader->schema->tables[pull->table].width;
        reader->rows_left = (keys.end - keys.begin) * width;
        reader->rows = reader->rows_left ? pull->rows + keys.begin * width : NULL;
    }
    return reader->rows_left > 0;
}

static struct values values_in(const struct rpc_client *rpc, uint32_t floats, uint32_t halves)
{
    bool bf16 = rpc_client_bulk(rpc, halves).left > 0;
    return (struct values){rpc_client_bulk(rpc, bf16 ? halves : floats), bf16};
}

/* This and the next two fail if the reply does not match the request. */
static bool take_values(struct reply_reader *reader, const struct rpc_client *rpc)
{
    struct values dense = values_in(rpc, REPLY_DENSE, REPLY_DENSE_BF16);
    struct values rows = values_in(rpc, REPLY_ROWS, REPLY_ROWS_BF16);
    size_t dense_count = values_left(&dense);
    TRY(dense_count <= reader->dense.end - reader->dense.begin);
    if (dense_count > 0) {
        values_read(&dense, reader->exchange->dense + reader->dense.begin, dense_count);
    }
    reader->dense.begin += dense_count;
    while (values_left(&rows) > 0) {
        TRY(wants_rows(reader));
        size_t taken = MIN(values_left(&rows), reader->rows_left);
        values_read(&rows, reader->rows, taken);
        reader->rows += taken;
        reader->rows_left -= taken;
    }
    return true;
}

static bool take_checkpoint_reply(struct checkpoint_reply *reply, const Sounder__Receipt *message)
{
    TRY(message);
    reply->bytes += message->bytes;
    reply->delta_bytes += message->delta_bytes;
    reply->pending |= message->pending;
    reply->waited_s = MAX(reply->waited_s, message->waited_seconds);
    if (*message->failure && !*reply->failure) {
        text_format(reply->failure, sizeof reply->failure, "%s", message->failure);
    }
    TRY(message->piece.len == 0 ||
        ARRAY_APPEND(&reply->piece, message->piece.data, message->piece.len, &(struct error){0}));
    if (*message->files && !reply->files) {
        reply->files = strdup(message->files);
        TRY(reply->files);
    }
    if (*message->manifest && !reply->manifest) {
        reply->manifest = strdup(message->manifest);
    }
    return !*message->manifest || reply->manifest;
}

static bool take_ending(struct reply_reader *reader, const Sounder__Reply *piece)
{
    struct exchange *exchange = reader->exchange;
    const Sounder__RoundResult *result = piece->result;
    const Sounder__Digest *digest = piece->digest;
    if (reader->server.index == 0) {
        exchange->version = piece->version;
    }
    if (result) {
        exchange->result =
            (struct round_result){result->examples, result->loss, result->dry, result->bad_lines};
    }
    if (digest && exchange->digest) {
        digest_merge(exchange->digest, &(struct digest){{digest->hash_high, digest->hash_low},
                                                        digest->rows,
                                                        digest->non_finite,
                                                        digest->evicted_rows,
                                                        {digest->gradient_staleness_median,
                                                         digest->gradient_staleness_max}});
    }
    bool is_round = exchange->push_count > 0 && exchange->pushes[0]->slices > 0;
    TRY(reader->dense.begin == reader->dense.end && !wants_rows(reader));
    TRY(result || !is_round);
    TRY(digest || !exchange->digest);
    return !exchange->order || take_checkpoint_reply(exchange->checkpoint_reply, piece->receipt);
}

bool reply_reader_add(struct reply_reader *reader, const Sounder__Reply *piece,
                      const struct rpc_client *rpc, struct error *error)
{
    if (!take_values(reader, rpc) || (!piece->more && !take_ending(reader, piece))) {
        return FAIL(error, STATUS_FAILED, "its reply does not match the request");
    }
    return true;
}
