/* A checkpoint is written in FOLDER/partial-ID, and renamed once every shard is on the disk. One
 * that is to go is renamed back before it is emptied. So whatever is called a checkpoint is whole,
 * and whatever is called partial may be deleted. */
#include "common/checkpoint/keeper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/checkpoint/checkpoint.h"

#define PARTIAL "partial-"
#define LOCK_FILE "lock"

void keeper_init(struct keeper *keeper, const struct job *job, struct shard shard)
{
    *keeper = (struct keeper){job, shard, PTHREAD_MUTEX_INITIALIZER, .folder_lock = -1};
}

void keeper_close(struct keeper *keeper)
{
    if (keeper->folder_lock >= 0) {
        close(keeper->folder_lock);
    }
}

struct path {
    char text[PATH_MAX];
};

static struct path path_in(const char *folder, const char *name)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static struct path partial_path(const struct keeper *keeper, uint64_t id)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/" PARTIAL "%016" PRIx64, keeper->job->checkpoints,
                id);
    return path;
}

static bool system_error(enum status status, const char *path, struct error *error)
{
    return FAIL(error, status, "%s: %s", path, strerror(errno));
}

/* Calls `visit` with the path of each entry whose name starts with `prefix`. */
static void for_each_entry(const char *folder, const char *prefix, int (*visit)(const char *path))
{
    DIR *listing = opendir(folder);
    if (!listing) {
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0) {
            visit(path_in(folder, entry->d_name).text);
        }
    }
    closedir(listing);
}

/* It removes only what a checkpoint is made of, and a link but not what that points at. */
static int remove_partial(const char *path)
{
    const char *id = strrchr(path, '-') + 1;
    struct stat status;
    if (strlen(id) != 16 || strspn(id, "0123456789abcdef") != 16 || lstat(path, &status) != 0) {
        return -1;
    }
    if (S_ISLNK(status.st_mode)) {
        return unlink(path);
    }
    for_each_entry(path, "shard-", unlink);
    for_each_entry(path, MANIFEST_FILE, unlink);
    return rmdir(path);
}

static bool lock_folder(struct keeper *keeper, uint64_t token, struct error *error)
{
    const char *folder = keeper->job->checkpoints;
    struct path path = path_in(folder, LOCK_FILE);
    if (!output_make_folder(folder, error)) {
        return false;
    }
    if (access(path_in(folder, MANIFEST_FILE).text, F_OK) == 0) {
        return FAIL(error, STATUS_INVALID, "%s is a single checkpoint; give the folder above it",
                    folder);
    }
    if (keeper->folder_lock < 0) {
        keeper->folder_lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    }
    if (keeper->folder_lock < 0) {
        return system_error(STATUS_INVALID, path.text, error);
    }
    if (flock(keeper->folder_lock, LOCK_EX | LOCK_NB) != 0) {
        return errno == EWOULDBLOCK ? FAIL(error, STATUS_REFUSED, "another job is using %s", folder)
                                    : system_error(STATUS_FAILED, path.text, error);
    }
    for_each_entry(folder, PARTIAL, remove_partial);
    return (pwrite(keeper->folder_lock, &token, sizeof token, 0) == sizeof token &&
            fsync(keeper->folder_lock) == 0) ||
           system_error(STATUS_FAILED, path.text, error);
}

static bool claim(struct keeper *keeper, uint64_t token, struct receipt *receipt,
                  struct error *error)
{
    struct checkpoint newest;
    bool found = false;
    if (!lock_folder(keeper, token, error) ||
        !checkpoint_open_newest(&newest, keeper->job->checkpoints, &found, error)) {
        return false;
    }
    if (found) {
        /* The folder's name counts, since a user may have copied it in under another. */
        span_to_unsigned(span_of(strrchr(newest.path, '-') + 1), &newest.manifest.number);
        keeper->damaged = (struct range){newest.manifest.number + 1, SIZE_MAX};
        struct stat status;
        if (lstat(newest.path, &status) == 0 && !S_ISLNK(status.st_mode)) {
            keeper->newest_id = newest.manifest.id;
            keeper->newest_number = newest.manifest.number;
        }
        receipt->manifest = manifest_format(&newest.manifest, error);
    }
    return !found || receipt->manifest;
}

static bool probe(const struct keeper *keeper, uint64_t token, struct error *error)
{
    uint64_t seen = 0;
    int fd = open(path_in(keeper->job->checkpoints, LOCK_FILE).text, O_RDONLY | O_CLOEXEC);
    bool same = fd >= 0 && read(fd, &seen, sizeof seen) == sizeof seen && seen == token;
    if (fd >= 0) {
        close(fd);
    }
    return same || FAIL(error, STATUS_INVALID,
                        "its %s is not the folder that pserver 0 sees; --checkpoints must be "
                        "one shared folder",
                        keeper->job->checkpoints);
}

static bool restore(struct keeper *keeper, const char *text, struct store *store,
                    struct error *error)
{
    struct checkpoint checkpoint;
    if (!manifest_parse(&checkpoint.manifest, text, error)) {
        return FAIL_WITHIN(error, "the manifest");
    }
    if (store->batches != keeper->restored_batches) {
        return FAIL(error, STATUS_REFUSED,
                    "a checkpoint can be restored only before the first update");
    }
    checkpoint_path(checkpoint.path, keeper->job->checkpoints, checkpoint.manifest.number);
    if (!checkpoint_restore(&checkpoint, store, error)) {
        return false;
    }
    /* With another number of trainers, the schedule must still be at the same step. */
    uint64_t saved = checkpoint.manifest.batches_per_step;
    if (saved && saved != store->schema.batches_per_step) {
        store->batches = store->batches / saved * store->schema.batches_per_step;
    }
    keeper->restored_batches = store->batches;
    return true;
}

static bool sync_folder(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (fd >= 0 && fsync(fd) == 0) || system_error(STATUS_FAILED, path, error);
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}

/* A damaged checkpoint does not count towards those that are kept. */
static void prune(const struct keeper *keeper, const struct keys *older)
{
    uint64_t kept = 1;
    for (size_t i = older->count; i-- > 0;) {
        if (kept < keeper->job->keep_checkpoints) {
            kept +=
                older->items[i] < keeper->damaged.begin || older->items[i] >= keeper->damaged.end;
            continue;
        }
        char path[PATH_MAX];
        struct path doomed = partial_path(keeper, older->items[i]);
        checkpoint_path(path, keeper->job->checkpoints, older->items[i]);
        if (rename(path, doomed.text) != 0 || remove_partial(doomed.text) != 0) {
            log_warning("cannot remove %s: %s", path, strerror(errno));
        }
    }
}

static bool write_manifest(const char *folder, const char *text, uint64_t number,
                           struct error *error)
{
    static const struct patience NO_WAIT = {0};
    struct manifest manifest;
    if (!manifest_parse(&manifest, text, error)) {
        return false;
    }
    manifest.number = number;
    char *numbered = manifest_format(&manifest, error);
    bool ok =
        numbered &&
        output_replace(path_in(folder, MANIFEST_FILE).text, span_of(numbered), &NO_WAIT, error) &&
        sync_folder(folder, error);
    free(numbered);
    return ok;
}

/* There is one save at a time, so any other partial one was left by a trainer 0 that died. */
static bool commit(struct keeper *keeper, const Sounder__Order *order, struct error *error)
{
    const char *folder = keeper->job->checkpoints;
    struct path partial = partial_path(keeper, order->id);
    struct keys older = {0};
    bool ok = checkpoint_numbers(folder, &older, error);
    uint64_t number = older.count ? older.items[older.count - 1] + 1 : 1;
    char path[PATH_MAX];
    checkpoint_path(path, folder, number);
    ok = ok && write_manifest(partial.text, order->manifest, number, error) &&
         (rename(partial.text, path) == 0 || system_error(STATUS_FAILED, path, error)) &&
         sync_folder(folder, error);
    if (ok) {
        keeper->newest_id = order->id;
        keeper->newest_number = number;
        keeper->damaged.end = MIN(keeper->damaged.end, number);
        prune(keeper, &older);
        for_each_entry(folder, PARTIAL, remove_partial);
    }
    free(older.items);
    return ok;
}

static bool amend(const struct keeper *keeper, const Sounder__Order *order, struct error *error)
{
    char path[PATH_MAX];
    checkpoint_path(path, keeper->job->checkpoints, keeper->newest_number);
    return keeper->newest_id != order->id ||
           write_manifest(path, order->manifest, keeper->newest_number, error);
}

static bool save(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                 struct receipt *receipt, struct error *error)
{
    struct path partial = partial_path(keeper, order->id);
    struct shard_name name = {partial.text, order->id, keeper->shard.index};
    bool leads = keeper->shard.index == 0;
    switch (order->action) {
    case SOUNDER__ACTION__ACTION_WRITE:
        return output_make_folder(partial.text, error) &&
               shard_file_write(name, store, &receipt->bytes, error);
    case SOUNDER__ACTION__ACTION_SYNC:
        return shard_file_sync(name, error);
    case SOUNDER__ACTION__ACTION_COMMIT:
        return !leads || keeper->newest_id == order->id || commit(keeper, order, error);
    case SOUNDER__ACTION__ACTION_AMEND:
        return !leads || amend(keeper, order, error);
    default:
        return !leads || remove_partial(partial.text) == 0 ||
               system_error(STATUS_FAILED, partial.text, error);
    }
}

static bool obey(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                 struct receipt *receipt, struct error *error)
{
    Sounder__Action action = order->action;
    if (action == SOUNDER__ACTION__ACTION_CLAIM) {
        return keeper->shard.index > 0 || claim(keeper, order->id, receipt, error);
    }
    if (action == SOUNDER__ACTION__ACTION_PROBE) {
        return probe(keeper, order->id, error);
    }
    if (!store || action < SOUNDER__ACTION__ACTION_RESTORE ||
        action > SOUNDER__ACTION__ACTION_AMEND) {
        return FAIL(error, STATUS_INVALID, "the order is unknown, or comes before a declaration");
    }
    if (action == SOUNDER__ACTION__ACTION_RESTORE) {
        return restore(keeper, order->manifest, store, error);
    }
    if (!save(keeper, order, store, receipt, error)) {
        text_format(receipt->failure, sizeof receipt->failure, "%s", error->message);
        text_make_printable(receipt->failure);
    }
    return true;
}

bool keeper_obey(struct keeper *keeper, const Sounder__Order *order, struct store *store,
                 struct receipt *receipt, struct error *error)
{
    if (!keeper->job->checkpoints) {
        return FAIL(error, STATUS_INVALID,
                    "the trainers have --checkpoints, and so every pserver needs it too");
    }
    pthread_mutex_lock(&keeper->lock);
    bool ok = obey(keeper, order, store, receipt, error);
    pthread_mutex_unlock(&keeper->lock);
    return ok;
}
