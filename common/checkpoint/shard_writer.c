#include "common/checkpoint/shard_writer.h"

#include "common/base/output_file.h"
#include "common/base/text.h"
#include "common/base/watch.h"

static bool make_folder(const char *path, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    bool ok = output_make_folder(path, error);
    watch_end(&watch);
    return ok;
}

static void write_shard(void *context)
{
    struct shard_writer *writer = context;
    if (writer->request.series == SERIES_SAVES) {
        thread_yield_to_others();
    }
    writer->succeeded = make_folder(writer->folder, &writer->error) &&
                        shard_files_write(writer->snapshot, writer->request.scope.weights_only,
                                          writer->outputs, writer->output_count, &writer->error);
    writer->waited_s = snapshot_destroy(writer->snapshot);
    atomic_store(&writer->is_done, true);
}

/* A checkpoint's shard has one name, whatever it holds. A publication may have both files. */
static void plan_outputs(struct shard_writer *writer, uint32_t index)
{
    struct capture_scope scope = writer->request.scope;
    struct shard_name name = {writer->folder, writer->id, index, NULL, SHARD_OWN};
    if (scope.whole) {
        writer->outputs[writer->output_count++] = (struct shard_output){name, false, 0};
    }
    if (scope.changes) {
        name.kind = writer->request.series == SERIES_PUBLICATIONS ? SHARD_DELTA : SHARD_OWN;
        writer->outputs[writer->output_count++] = (struct shard_output){name, true, 0};
    }
}

bool shard_writer_start(struct shard_writer *writer, struct store *store, uint64_t id,
                        struct snapshot_request request, const char *folder, struct error *error)
{
    shard_writer_stop(writer);
    *writer = (struct shard_writer){.id = id, .request = request};
    writer->request.cancelled = &writer->is_cancelled;
    text_format(writer->folder, sizeof writer->folder, "%s", folder);
    plan_outputs(writer, store->shard.index);
    writer->snapshot = snapshot_create(store, writer->request, error);
    if (!writer->snapshot ||
        !thread_start(&writer->thread, "shard writer", write_shard, writer, error)) {
        snapshot_destroy(writer->snapshot);
        writer->error = *error;
        writer->is_done = true;
        return false;
    }
    return true;
}

void shard_writer_wait(struct shard_writer *writer)
{
    thread_join(&writer->thread);
}

void shard_writer_stop(struct shard_writer *writer)
{
    atomic_store(&writer->is_cancelled, true);
    thread_join(&writer->thread);
}
