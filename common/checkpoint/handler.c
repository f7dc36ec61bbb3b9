/* Every request may be sent again after a broken connection, and then has the same outcome. Those
 * that change the folder as a whole are left to shard 0. A step of a save that fails is reported in
 * the reply, and the job goes on; any other failure ends the stream. */
#include "common/checkpoint/handler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/output_file.h"
#include "common/base/watch.h"
#include "common/checkpoint/restore.h"

enum {
    SNAPSHOT_PIECE_BYTES = 1 << 20
};

void checkpoint_handler_init(struct checkpoint_handler *handler,
                             const struct saving_settings *saving, struct shard shard)
{
    *handler = (struct checkpoint_handler){saving, shard, .file_lists = FILE_LISTS_INIT};
    handler->checkpoints = (struct save_destination){PTHREAD_MUTEX_INITIALIZER,
                                                     {.path = saving->checkpoints,
                                                      .source = saving->continue_from,
                                                      .keep = saving->keep_checkpoints,
                                                      .lock_timeout_ms = saving->lock_timeout_ms},
                                                     .file_lists = &handler->file_lists};
    handler->publications = (struct save_destination){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .folder = {saving->publish, true, .lock_timeout_ms = saving->lock_timeout_ms}};
}

static void drop_copy(FILE **copy)
{
    if (*copy) {
        fclose(*copy);
    }
    *copy = NULL;
}

void checkpoint_handler_close(struct checkpoint_handler *handler)
{
    destination_close(&handler->checkpoints);
    destination_close(&handler->publications);
    file_lists_close(&handler->file_lists);
    drop_copy(&handler->copy);
    drop_copy(&handler->snapshot);
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

/* Saving there would change the source, and resuming there would pass it over. */
static bool check_apart(const struct saving_settings *saving, struct error *error)
{
    char source[PATH_MAX];
    char own[PATH_MAX];
    if (saving->continue_from && realpath(saving->continue_from, source) &&
        realpath(saving->checkpoints, own) && is_within(source, own)) {
        return FAIL(
            error, STATUS_INVALID,
            "--continue-from starts a new job, which needs a --checkpoints folder of its own");
    }
    return true;
}

static bool describe(const struct checkpoint *checkpoint, struct checkpoint_reply *reply,
                     struct error *error)
{
    reply->manifest = manifest_format(&checkpoint->manifest, error);
    return reply->manifest != NULL;
}

static bool claim(struct checkpoint_handler *handler, uint64_t token,
                  struct checkpoint_reply *reply, struct error *error)
{
    struct checkpoint newest;
    bool found = false;
    TRY(check_apart(handler->saving, error));
    TRY(folder_claim(&handler->checkpoints.folder, token, error));
    TRY(folder_open_newest(&handler->checkpoints.folder, &newest, &found, error));
    TRY(!found || file_lists_load(&handler->file_lists, newest.path, error));
    return !found || describe(&newest, reply, error);
}

static bool load(struct checkpoint_handler *handler, const struct checkpoint *checkpoint,
                 const Sounder__Order *request, struct store *store, struct error *error)
{
    if (store->batches != handler->restored_batches) {
        return FAIL(error, STATUS_REFUSED,
                    "a checkpoint can be restored only before the first update");
    }
    bool continues = request->action == SOUNDER__ACTION__ACTION_CONTINUE;
    shard_writer_stop(&handler->checkpoints.writer);
    TRY(store_count_changes(store, SERIES_SAVES,
                            request->counts_changes ? checkpoint->manifest.id : 0, error));
    bool ok = checkpoint_continue(checkpoint, continues ? request : NULL, store, error);
    handler->restored_batches = store->batches;
    return ok;
}

static bool restore(struct checkpoint_handler *handler, const Sounder__Order *request,
                    struct store *store, struct error *error)
{
    struct checkpoint checkpoint;
    if (!manifest_parse(&checkpoint.manifest, request->manifest, error)) {
        return FAIL_WITHIN(error, "the manifest");
    }
    text_format(checkpoint.path, sizeof checkpoint.path, "%s",
                folder_entry(&handler->checkpoints.folder, checkpoint.manifest.number).text);
    return load(handler, &checkpoint, request, store, error);
}

/* A job that has a checkpoint of its own asks only after the source that it knows, `id`. That job
 * may have gone on since, or be gone. */
static bool find_source(const struct checkpoint_handler *handler, uint64_t id,
                        struct checkpoint_reply *reply, struct error *error)
{
    const char *source = handler->saving->continue_from;
    struct checkpoint checkpoint;
    if (handler->shard.index > 0 || (id && access(source, F_OK) != 0)) {
        return true;
    }
    if (!id || !checkpoint_open_by_id(&checkpoint, source, id, error)) {
        TRY(checkpoint_open_model(&checkpoint, source, error));
    }
    return describe(&checkpoint, reply, error);
}

static bool run_in_source(struct checkpoint_handler *handler, const Sounder__Order *request,
                          struct store *store, struct checkpoint_reply *reply, struct error *error)
{
    const char *source = handler->saving->continue_from;
    if (!source) {
        return FAIL(error, STATUS_INVALID,
                    "the trainers have --continue-from, and so every pserver needs it too");
    }
    struct checkpoint checkpoint;
    bool ok;
    if (request->action == SOUNDER__ACTION__ACTION_LOOK_BACK) {
        ok = find_source(handler, request->id, reply, error);
    } else {
        ok = checkpoint_open_by_id(&checkpoint, source, request->id, error) &&
             load(handler, &checkpoint, request, store, error);
    }
    if (!ok) {
        error_prefix(error, "--continue-from");
    }
    return ok;
}

static struct shard_name name_of_copy(const struct checkpoint_handler *handler, FILE *copy,
                                      uint64_t id)
{
    return (struct shard_name){output_temporary_folder(), id, handler->shard.index, copy,
                               SHARD_OWN};
}

/* Writes the shard to a temporary file, in place of the one before. */
static bool write_copy(const struct checkpoint_handler *handler, FILE **copy, uint64_t id,
                       struct store *store, struct error *error)
{
    drop_copy(copy);
    int fd = output_open_temporary(error);
    *copy = fd < 0 ? NULL : fdopen(fd, "w+b");
    if (!*copy) {
        return FAIL(error, STATUS_FAILED, "%s: %s", output_temporary_folder(), strerror(errno));
    }
    return shard_file_write(name_of_copy(handler, *copy, id), store, error);
}

static bool keep_copy(struct checkpoint_handler *handler, uint64_t id, struct store *store,
                      struct error *error)
{
    if (!write_copy(handler, &handler->copy, id, store, error)) {
        return FAIL_WITHIN(error, "cannot keep the best model (see --checkpoints, or set TMPDIR)");
    }
    return true;
}

static bool take_snapshot(struct checkpoint_handler *handler, uint64_t id, struct store *store,
                          struct error *error)
{
    drop_copy(&handler->snapshot);
    if (id != 0 && !write_copy(handler, &handler->snapshot, id, store, error)) {
        return FAIL_WITHIN(error, "cannot take a snapshot (set TMPDIR, or use sounder export)");
    }
    return true;
}

static bool read_snapshot(const struct checkpoint_handler *handler, uint64_t offset,
                          struct chars *piece, struct error *error)
{
    if (!handler->snapshot || offset > INT64_MAX - SNAPSHOT_PIECE_BYTES) {
        return FAIL(error, STATUS_REFUSED, "there is no snapshot, or no such offset in it");
    }
    TRY(ARRAY_RESERVE(piece, SNAPSHOT_PIECE_BYTES, error));
    ssize_t length =
        pread(fileno(handler->snapshot), piece->items, SNAPSHOT_PIECE_BYTES, (off_t)offset);
    if (length < 0) {
        return FAIL(error, STATUS_FAILED, "cannot read the snapshot in %s: %s",
                    output_temporary_folder(), strerror(errno));
    }
    piece->count = (size_t)length;
    return true;
}

static bool recall(struct checkpoint_handler *handler, uint64_t id, struct store *store,
                   struct checkpoint_reply *reply, struct error *error)
{
    const char *folder = handler->saving->checkpoints;
    shard_writer_stop(&handler->checkpoints.writer);
    pthread_mutex_lock(&handler->publications.lock);
    shard_writer_stop(&handler->publications.writer);
    pthread_mutex_unlock(&handler->publications.lock);
    if (handler->copy) {
        TRY(store_drop_rows(store, error));
        return checkpoint_restore_shard(name_of_copy(handler, handler->copy, id), store, error);
    }
    if (!folder) {
        return FAIL(error, STATUS_REFUSED, "no model has been kept");
    }
    struct checkpoint checkpoint;
    TRY(checkpoint_open_by_id(&checkpoint, folder, id, error));
    TRY(store_drop_rows(store, error));
    TRY(checkpoint_restore(&checkpoint, store, error));
    return handler->shard.index > 0 || describe(&checkpoint, reply, error);
}

static struct save_destination *destination_of(struct checkpoint_handler *handler,
                                               const Sounder__Order *request)
{
    return request->publication ? &handler->publications : &handler->checkpoints;
}

static bool run_in_folder(struct checkpoint_handler *handler, const Sounder__Order *request,
                          struct store *store, struct checkpoint_reply *reply, struct error *error)
{
    struct save_destination *destination = destination_of(handler, request);
    struct folder *folder = &destination->folder;
    if (!folder->path) {
        return FAIL(error, STATUS_INVALID,
                    "the trainers have %s, and so every pserver needs it too",
                    folder_option(folder));
    }
    switch (request->action) {
    case SOUNDER__ACTION__ACTION_CLAIM:
        return handler->shard.index > 0 ||
               (folder->publishes ? folder_claim(folder, request->id, error)
                                  : claim(handler, request->id, reply, error));
    case SOUNDER__ACTION__ACTION_PROBE:
        return folder_probe(folder, request->id, error);
    case SOUNDER__ACTION__ACTION_RESTORE:
        return restore(handler, request, store, error);
    default:
        return destination_save(destination, request, store, reply, error);
    }
}

static bool is_known(const Sounder__Order *request)
{
    Sounder__Action action = request->action;
    bool is_for_any_folder =
        (action <= SOUNDER__ACTION__ACTION_DISCARD && action != SOUNDER__ACTION__ACTION_RESTORE) ||
        action >= SOUNDER__ACTION__ACTION_ESTIMATE;
    return action >= SOUNDER__ACTION__ACTION_CLAIM && action <= SOUNDER__ACTION__ACTION_CANCEL &&
           (is_for_any_folder || !request->publication);
}

static bool run(struct checkpoint_handler *handler, const Sounder__Order *request,
                struct store *store, struct checkpoint_reply *reply, struct error *error)
{
    Sounder__Action action = request->action;
    bool needs_store =
        action > SOUNDER__ACTION__ACTION_PROBE && action != SOUNDER__ACTION__ACTION_LOOK_BACK;
    if (!is_known(request) || (needs_store && !store) ||
        !(request->scale >= 0 && request->scale <= 1)) {
        return FAIL(error, STATUS_INVALID,
                    "the checkpoint request is unknown, or comes before a declaration");
    }
    switch (action) {
    case SOUNDER__ACTION__ACTION_KEEP:
        return keep_copy(handler, request->id, store, error);
    case SOUNDER__ACTION__ACTION_SNAPSHOT:
        return take_snapshot(handler, request->id, store, error);
    case SOUNDER__ACTION__ACTION_READ_SNAPSHOT:
        return request->shard != handler->shard.index ||
               read_snapshot(handler, request->offset, &reply->piece, error);
    case SOUNDER__ACTION__ACTION_RECALL:
        return recall(handler, request->id, store, reply, error);
    case SOUNDER__ACTION__ACTION_LOOK_BACK:
    case SOUNDER__ACTION__ACTION_CONTINUE:
        return run_in_source(handler, request, store, reply, error);
    case SOUNDER__ACTION__ACTION_SCALE_RATES:
        store->rate_scale = request->scale;
        return true;
    case SOUNDER__ACTION__ACTION_CHECK_VERSION:
        if (store_version(store) != request->id) {
            text_format(reply->failure, sizeof reply->failure, "pserver %u is at another step",
                        handler->shard.index);
        }
        return true;
    default:
        return run_in_folder(handler, request, store, reply, error);
    }
}

static const char *folder_of(struct checkpoint_handler *handler, const Sounder__Order *request)
{
    Sounder__Action action = request->action;
    bool in_source =
        action == SOUNDER__ACTION__ACTION_LOOK_BACK || action == SOUNDER__ACTION__ACTION_CONTINUE;
    const char *folder =
        in_source ? handler->saving->continue_from : destination_of(handler, request)->folder.path;
    return folder ? folder : output_temporary_folder();
}

bool checkpoint_handler_run(struct checkpoint_handler *handler, const Sounder__Order *request,
                            struct store *store, struct checkpoint_reply *reply,
                            struct error *error)
{
    struct file_lists *lists = &handler->file_lists;
    /* Training waits for these, so they must not wait for a save. */
    switch (request->action) {
    case SOUNDER__ACTION__ACTION_PUT_FILES:
        return file_lists_put(lists, request->list, request->first_file, span_of(request->files),
                              error);
    case SOUNDER__ACTION__ACTION_GET_FILES:
        return file_lists_get(lists, request->list, request->first_file, &reply->files, error);
    case SOUNDER__ACTION__ACTION_ADD_DIGESTS:
        return file_lists_add_digests(lists, request->list, request->id, request->digests,
                                      request->n_digests, error) &&
               file_lists_add_seek_points(lists, request->list, request->id, request->seek_points,
                                          request->n_seek_points, error);
    case SOUNDER__ACTION__ACTION_FIND_SEEK_POINTS:
        return file_lists_find_seek_points(lists, request->list, request->seek_points,
                                           request->n_seek_points, &reply->files, error);
    default:
        break;
    }
    pthread_mutex_t *lock = &destination_of(handler, request)->lock;
    pthread_mutex_lock(lock);
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, folder_of(handler, request));
    bool ok = run(handler, request, store, reply, error);
    watch_end(&watch);
    pthread_mutex_unlock(lock);
    return ok;
}
