/* A checkpoint is written in FOLDER/partial-ID, and renamed once every shard is on the disk. One
 * that is to go is renamed back before it is emptied. So whatever is called a checkpoint is whole,
 * and whatever is called partial may be deleted. */
#include "common/checkpoint/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/base/watch.h"
#include "common/checkpoint/file_lists.h"
#include "common/checkpoint/layer_links.h"
#include "common/checkpoint/pruning.h"

#define PARTIAL "partial-"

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
            watch_note_progress(); /* deleting a large shard takes a while */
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
    for_each_entry(path, SHARD_PREFIX, unlink);
    for_each_entry(path, MANIFEST_FILE, unlink);
    for_each_entry(path, FILE_LISTS_FILE, unlink);
    return rmdir(path);
}

static bool sync_folder(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct watch watch;
    watch_begin(&watch, WATCH_SYNC, path);
    bool ok = (fd >= 0 && fsync(fd) == 0) || system_error(STATUS_FAILED, path, error);
    watch_end(&watch);
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}

static bool write_manifest(const char *folder, const char *text, uint64_t number,
                           struct error *error)
{
    static const struct deadline NO_WAIT = {0};
    struct manifest manifest;
    TRY(manifest_parse(&manifest, text, error));
    manifest.number = number;
    char *numbered = manifest_format(&manifest, error);
    TRY(numbered);
    bool ok =
        output_replace(path_in(folder, MANIFEST_FILE).text, span_of(numbered), &NO_WAIT, error);
    free(numbered);
    return ok && sync_folder(folder, error);
}

void folder_close(struct folder *folder)
{
    folder_lock_release(&folder->lock);
}

struct path folder_partial(const struct folder *folder, uint64_t id)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/" PARTIAL "%016" PRIx64, folder->path, id);
    return path;
}

/* A reader could not tell which of the two a folder with both stands for. */
static bool check_contents(const struct folder *folder, struct error *error)
{
    struct keys others = {0};
    bool ok = checkpoint_numbers(
        folder->path, folder->publishes ? CHECKPOINT_PREFIX : VERSION_PREFIX, &others, error);
    free(others.items);
    if (ok && others.count > 0) {
        return FAIL(error, STATUS_INVALID, "%s holds %s, so %s needs another folder", folder->path,
                    folder->publishes ? "checkpoints" : "published models", folder_option(folder));
    }
    return ok;
}

bool folder_claim(struct folder *folder, uint64_t token, struct error *error)
{
    TRY(output_make_folder(folder->path, error));
    if (access(path_in(folder->path, MANIFEST_FILE).text, F_OK) == 0) {
        return FAIL(error, STATUS_INVALID, "%s is a single checkpoint; give the folder above it",
                    folder->path);
    }
    TRY(check_contents(folder, error));
    TRY(folder_lock_take(&folder->lock, folder->path, token, folder->lock_timeout_ms, error));
    for_each_entry(folder->path, PARTIAL, remove_partial);
    return true;
}

/* The folder's name counts, since a user may have copied it in under another. */
static uint64_t number_of(const struct checkpoint *checkpoint)
{
    uint64_t number = 0;
    span_to_unsigned(span_of(strrchr(checkpoint->path, '-') + 1), &number);
    return number;
}

bool folder_open_newest(struct folder *folder, struct checkpoint *newest, bool *found,
                        struct error *error)
{
    TRY(checkpoint_open_newest(newest, folder->path, found, error));
    if (*found) {
        newest->manifest.number = number_of(newest);
        folder->damaged = (struct range){newest->manifest.number + 1, SIZE_MAX};
    }
    return true;
}

bool folder_probe(const struct folder *folder, uint64_t token, struct error *error)
{
    if (!folder_lock_has_token(folder->path, token)) {
        return FAIL(error, STATUS_INVALID,
                    "its %s is not the folder that pserver 0 sees; %s must be one shared folder",
                    folder->path, folder_option(folder));
    }
    return true;
}

static void prune(const struct folder *folder, const struct keys *numbers)
{
    struct pruning pruning;
    pruning_begin(&pruning, folder, numbers);
    for (size_t i = 0; i < pruning.doomed.count; i++) {
        struct path path = folder_entry(folder, pruning.doomed.items[i]);
        struct path partial = folder_partial(folder, pruning.doomed.items[i]);
        bool stays = rename(path.text, partial.text) != 0;
        if (stays || remove_partial(partial.text) != 0) {
            log_warning("cannot remove %s: %s", path.text, strerror(errno));
        }
        if (stays && folder->publishes) {
            break; /* it may need the older ones */
        }
    }
    pruning_end(&pruning);
}

/* A version's older layers stay where they are, so they must still be there. */
static bool check_versions(const struct folder *folder, const struct manifest *manifest,
                           uint64_t number, struct error *error)
{
    struct checkpoint parent;
    TRY(checkpoint_open(&parent, folder_entry(folder, number - 1).text, error));
    if (parent.manifest.id != manifest->parent_id) {
        return FAIL(error, STATUS_FAILED, "%s is not the version before it", parent.path);
    }
    for (size_t age = 2; age <= manifest->layer_count; age++) {
        struct path older = folder_entry(folder, number - age);
        TRY(access(older.text, F_OK) == 0 || system_error(STATUS_FAILED, older.text, error));
    }
    return true;
}

static bool gather_layers(const struct folder *folder, const char *text, const char *partial,
                          uint64_t number, struct error *error)
{
    struct manifest manifest;
    TRY(manifest_parse(&manifest, text, error));
    if (manifest.layer_count == 0) {
        return true;
    }
    if (folder->publishes) {
        return check_versions(folder, &manifest, number, error);
    }
    struct checkpoint parent;
    if (!checkpoint_open_by_id(&parent, folder->path, manifest.parent_id, error) &&
        !(folder->source &&
          checkpoint_open_by_id(&parent, folder->source, manifest.parent_id, error))) {
        return FAIL_WITHIN(error, "the save before it");
    }
    return layers_inherit(&parent, partial, error);
}

/* There is one save at a time, so any other partial one was left by a chief that died. */
static bool commit(struct folder *folder, uint64_t id, const char *manifest, struct keys *numbers,
                   struct error *error)
{
    struct path partial = folder_partial(folder, id);
    uint64_t number = numbers->count ? numbers->items[numbers->count - 1] + 1 : 1;
    struct path path = folder_entry(folder, number);
    TRY(ARRAY_PUSH(numbers, number, error));
    TRY(gather_layers(folder, manifest, partial.text, number, error));
    TRY(write_manifest(partial.text, manifest, number, error));
    if (rename(partial.text, path.text) != 0) {
        return system_error(STATUS_FAILED, path.text, error);
    }
    TRY(sync_folder(folder->path, error));
    folder->newest_id = id;
    folder->damaged.end = MIN(folder->damaged.end, number);
    prune(folder, numbers);
    for_each_entry(folder->path, PARTIAL, remove_partial);
    return true;
}

bool folder_commit(struct folder *folder, uint64_t id, const char *manifest, struct error *error)
{
    if (folder->newest_id == id) {
        return true;
    }
    struct keys numbers = {0};
    bool ok = checkpoint_numbers(folder->path, folder_prefix(folder), &numbers, error) &&
              commit(folder, id, manifest, &numbers, error);
    free(numbers.items);
    return ok;
}

bool folder_discard(const struct folder *folder, uint64_t id, struct error *error)
{
    struct path partial = folder_partial(folder, id);
    return remove_partial(partial.text) == 0 || system_error(STATUS_FAILED, partial.text, error);
}

bool folder_amend(const struct folder *folder, uint64_t id, const char *manifest,
                  struct error *error)
{
    struct checkpoint checkpoint;
    struct stat status;
    TRY(checkpoint_open_by_id(&checkpoint, folder->path, id, error));
    return (lstat(checkpoint.path, &status) == 0 && S_ISLNK(status.st_mode)) ||
           write_manifest(checkpoint.path, manifest, number_of(&checkpoint), error);
}
