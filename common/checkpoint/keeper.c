#include "common/checkpoint/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/output_file.h"
#include "common/checkpoint/restore.h"

void keeper_init(struct keeper *keeper, const struct job *job, struct shard shard)
{
    *keeper = (struct keeper){job, shard, PTHREAD_MUTEX_INITIALIZER,
                              .folder = {job->checkpoints, job->keep_checkpoints, .lock = -1}};
}

static void drop_copy(struct keeper *keeper)
{
    if (keeper->copy) {
        fclose(keeper->copy);
    }
    keeper->copy = NULL;
}

void keeper_close(struct keeper *keeper)
{
    folder_close(&keeper->folder);
    drop_copy(keeper);
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

/* Saving there would change the source, and resuming there would pass it over. */
static bool check_apart(const struct job *job, struct error *error)
{
    char source[PATH_MAX];
    char own[PATH_MAX];
    return !job->continue_from || !realpath(job->continue_from, source) ||
           !realpath(job->checkpoints, own) || !is_within(source, own) ||
           FAIL(error, STATUS_INVALID,
                "--continue-from starts a new job, which needs a --checkpoints folder of its own");
}

static bool claim(struct keeper *keeper, uint64_t token, struct receipt *receipt,
                  struct error *error)
{
    struct checkpoint newest;
    bool found = false;
    return check_apart(keeper->job, error) &&
           folder_claim(&keeper->folder, token, &newest, &found, error) &&
           (!found || (receipt->manifest = manifest_format(&newest.manifest, error)));
}

static bool load(struct keeper *keeper, const struct checkpoint *checkpoint,
                 const Sounder__Order *continues, struct store *store, struct error *error)
{
    if (store->batches != keeper->restored_batches) {
        return FAIL(error, STATUS_REFUSED,
                    "a checkpoint can be restored only before the first update");
    }
    bool ok = checkpoint_continue(checkpoint, continues, store, error);
    keeper->restored_batches = store->batches;
    return ok;
}

static bool restore(struct keeper *keeper, const char *text, struct store *store,
                    struct error *error)
{
    struct checkpoint checkpoint;
    if (!manifest_parse(&checkpoint.manifest, text, error)) {
        return FAIL_WITHIN(error, "the manifest");
    }
    checkpoint_path(checkpoint.path, keeper->job->checkpoints, checkpoint.manifest.number);
    return load(keeper, &checkpoint, NULL, store, error);
}

/* A job that has a checkpoint of its own asks only after the source that it knows, `id`. That job
 * may have gone on since, or be gone. */
static bool look_back(const struct keeper *keeper, uint64_t id, struct receipt *receipt,
                      struct error *error)
{
    const char *source = keeper->job->continue_from;
    struct checkpoint checkpoint;
    if (keeper->shard.index > 0 || (id && access(source, F_OK) != 0)) {
        return true;
    }
    return ((id && checkpoint_open_by_id(&checkpoint, source, id, error)) ||
            checkpoint_open_model(&checkpoint, source, error)) &&
           (receipt->manifest = manifest_format(&checkpoint.manifest, error));
}

static bool obey_in_source(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                           struct receipt *receipt, struct error *error)
{
    const char *source = keeper->job->continue_from;
    if (!source) {
        return FAIL(error, STATUS_INVALID,
                    "the trainers have --continue-from, and so every pserver needs it too");
    }
    struct checkpoint checkpoint;
    return (order->action == SOUNDER__ACTION__ACTION_LOOK_BACK
                ? look_back(keeper, order->id, receipt, error)
                : checkpoint_open_by_id(&checkpoint, source, order->id, error) &&
                      load(keeper, &checkpoint, order, store, error)) ||
           FAIL_WITHIN(error, "--continue-from");
}

static struct shard_name name_of_copy(const struct keeper *keeper, uint64_t id)
{
    return (struct shard_name){output_temporary_folder(), id, keeper->shard.index, keeper->copy};
}

/* The file has no name, so it goes with the process however that ends. */
static bool keep_copy(struct keeper *keeper, uint64_t id, struct store *store, struct error *error)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/sounder-best-XXXXXX", output_temporary_folder());
    drop_copy(keeper);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(path);
        keeper->copy = fdopen(fd, "w+b");
    }
    uint64_t bytes;
    return ((keeper->copy || FAIL(error, STATUS_FAILED, "%s: %s", path, strerror(errno))) &&
            shard_file_write(name_of_copy(keeper, id), store, &bytes, error)) ||
           FAIL_WITHIN(error, "cannot keep the best model (see --checkpoints, or set TMPDIR)");
}

static bool recall(struct keeper *keeper, uint64_t id, struct store *store, struct receipt *receipt,
                   struct error *error)
{
    if (keeper->copy || !keeper->folder.path) {
        return (keeper->copy || FAIL(error, STATUS_REFUSED, "no model has been kept")) &&
               store_drop_rows(store, error) &&
               checkpoint_restore_shard(name_of_copy(keeper, id), store, error);
    }
    struct checkpoint checkpoint;
    return checkpoint_open_by_id(&checkpoint, keeper->folder.path, id, error) &&
           store_drop_rows(store, error) && checkpoint_restore(&checkpoint, store, error) &&
           (keeper->shard.index > 0 ||
            (receipt->manifest = manifest_format(&checkpoint.manifest, error)));
}

static bool save(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                 struct receipt *receipt, struct error *error)
{
    struct folder *folder = &keeper->folder;
    struct path partial = folder_partial(folder, order->id);
    struct shard_name name = {partial.text, order->id, keeper->shard.index, NULL};
    bool leads = keeper->shard.index == 0;
    switch (order->action) {
    case SOUNDER__ACTION__ACTION_WRITE:
        return output_make_folder(partial.text, error) &&
               shard_file_write(name, store, &receipt->bytes, error);
    case SOUNDER__ACTION__ACTION_SYNC:
        return shard_file_sync(name, error);
    case SOUNDER__ACTION__ACTION_COMMIT:
        return !leads || folder_commit(folder, order->id, order->manifest, error);
    case SOUNDER__ACTION__ACTION_AMEND:
        return !leads || folder_amend(folder, order->id, order->manifest, error);
    default:
        return !leads || folder_discard(folder, order->id, error);
    }
}

static bool obey_in_folder(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                           struct receipt *receipt, struct error *error)
{
    if (!keeper->folder.path) {
        return FAIL(error, STATUS_INVALID,
                    "the trainers have --checkpoints, and so every pserver needs it too");
    }
    switch (order->action) {
    case SOUNDER__ACTION__ACTION_CLAIM:
        return keeper->shard.index > 0 || claim(keeper, order->id, receipt, error);
    case SOUNDER__ACTION__ACTION_PROBE:
        return folder_probe(&keeper->folder, order->id, error);
    case SOUNDER__ACTION__ACTION_RESTORE:
        return restore(keeper, order->manifest, store, error);
    default:
        if (!save(keeper, order, store, receipt, error)) {
            text_format(receipt->failure, sizeof receipt->failure, "%s", error->message);
            text_make_printable(receipt->failure);
        }
        return true;
    }
}

static bool obey(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                 struct receipt *receipt, struct error *error)
{
    Sounder__Action action = order->action;
    if (action < SOUNDER__ACTION__ACTION_CLAIM || action > SOUNDER__ACTION__ACTION_CONTINUE ||
        (!store && action > SOUNDER__ACTION__ACTION_PROBE &&
         action != SOUNDER__ACTION__ACTION_LOOK_BACK) ||
        !(order->scale >= 0 && order->scale <= 1)) {
        return FAIL(error, STATUS_INVALID, "the order is unknown, or comes before a declaration");
    }
    switch (action) {
    case SOUNDER__ACTION__ACTION_KEEP:
        return keep_copy(keeper, order->id, store, error);
    case SOUNDER__ACTION__ACTION_RECALL:
        return recall(keeper, order->id, store, receipt, error);
    case SOUNDER__ACTION__ACTION_LOOK_BACK:
    case SOUNDER__ACTION__ACTION_CONTINUE:
        return obey_in_source(keeper, order, store, receipt, error);
    case SOUNDER__ACTION__ACTION_SCALE_RATES:
        store->rate_scale = order->scale;
        return true;
    default:
        return obey_in_folder(keeper, order, store, receipt, error);
    }
}

bool keeper_obey(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                 struct receipt *receipt, struct error *error)
{
    pthread_mutex_lock(&keeper->lock);
    bool ok = obey(keeper, order, store, receipt, error);
    pthread_mutex_unlock(&keeper->lock);
    return ok;
}
