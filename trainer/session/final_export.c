#include "trainer/session/final_export.h"

#include <errno.h>
#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/checkpoint/export.h"
#include "common/data/features/feature_schema_json.h"

struct snapshots {
    struct client *client;
    uint64_t id;
    uint32_t shards;
};

/* Behind a FILE. It holds one piece, so that passing over small blocks costs no round trip. */
struct snapshot_stream {
    const struct snapshots *snapshots;
    uint32_t shard;
    uint64_t position;
    uint64_t piece_at;
    struct chars piece;
    bool failed;
    struct error error;
};

static bool fetch_piece(struct snapshot_stream *stream)
{
    Sounder__Order order = SOUNDER__ORDER__INIT;
    order.action = SOUNDER__ACTION__ACTION_READ_SNAPSHOT;
    order.shard = stream->shard;
    order.offset = stream->piece_at = stream->position;
    struct checkpoint_reply reply = {0};
    bool ok = client_exchange(stream->snapshots->client,
                              &(struct exchange){.order = &order, .checkpoint_reply = &reply},
                              &stream->error);
    free(stream->piece.items);
    stream->piece = reply.piece;
    return ok;
}

static ssize_t read_stream(void *cookie, char *bytes, size_t capacity)
{
    struct snapshot_stream *stream = cookie;
    bool is_held = stream->position >= stream->piece_at &&
                   stream->position - stream->piece_at < stream->piece.count;
    if (stream->failed || (!is_held && !fetch_piece(stream))) {
        stream->failed = true;
        errno = EIO;
        return -1;
    }
    size_t within = (size_t)(stream->position - stream->piece_at);
    size_t length = MIN(capacity, stream->piece.count - within);
    if (length > 0) {
        memcpy(bytes, stream->piece.items + within, length);
    }
    stream->position += length;
    return (ssize_t)length;
}

static int seek_stream(void *cookie, off64_t *offset, int whence)
{
    struct snapshot_stream *stream = cookie;
    if (whence == SEEK_END) {
        errno = EINVAL;
        return -1;
    }
    *offset += whence == SEEK_CUR ? (off64_t)stream->position : 0;
    stream->position = (uint64_t)*offset;
    return 0;
}

static bool read_shard(const struct snapshots *snapshots, uint32_t shard,
                       const struct block_visitor *visitor, struct error *error)
{
    struct snapshot_stream stream = {snapshots, .shard = shard};
    FILE *file = fopencookie(&stream, "r",
                             (cookie_io_functions_t){.read = read_stream, .seek = seek_stream});
    if (!file) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    bool ok = block_file_visit(
        (struct shard_name){"snapshot", snapshots->id, shard, file, SHARD_OWN}, visitor, error);
    fclose(file);
    free(stream.piece.items);
    if (stream.failed) {
        *error = stream.error;
    }
    return ok && !stream.failed;
}

static bool read_snapshots(const void *context, const struct block_visitor *visitor,
                           struct error *error)
{
    const struct snapshots *snapshots = context;
    for (uint32_t shard = 0; shard < snapshots->shards; shard++) {
        TRY(read_shard(snapshots, shard, visitor, error));
    }
    return true;
}

/* With an id of 0, it only drops them. */
static bool take_snapshots(struct client *client, uint64_t id, struct error *error)
{
    return client_checkpoint_request(client, SOUNDER__ACTION__ACTION_SNAPSHOT, id, NULL,
                                     &(struct checkpoint_reply){0}, error);
}

static bool write_export(struct session *session, uint64_t steps, struct error *error)
{
    const struct setup *setup = &session->setup;
    struct snapshots snapshots = {session->client, random_identity() | 1,
                                  (uint32_t)MAX(setup->job->cluster.endpoints.count, 1)};
    struct manifest manifest = {.format = setup_saved_format(setup), .position.steps = steps};
    setup_saved_signature(setup, &manifest.signature);
    const char *columns = feature_schema_format(&setup->features, error);
    TRY(columns);
    TRY(take_snapshots(session->client, snapshots.id, error));
    TRY(export_write_from((struct export_source){&manifest, read_snapshots, &snapshots},
                          &session->schema, columns, setup->job->saving.export, error));
    return take_snapshots(session->client, 0, error);
}

bool final_export_write(struct session *session, uint64_t steps, struct error *error)
{
    if (!write_export(session, steps, error)) {
        return FAIL_WITHIN(error, "--export");
    }
    log_info("exported step %" PRIu64 " to %s", steps, session->setup.job->saving.export);
    return true;
}
