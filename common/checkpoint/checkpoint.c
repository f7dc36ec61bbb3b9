#include "common/checkpoint/checkpoint.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/sort.h"
#include "common/base/text_file.h"
#include "common/base/watch.h"
#include "common/checkpoint/file_lists.h"

#define PREFIX "checkpoint-"

enum {
    MANIFEST_BYTES_MAX = 4 << 20
};

void checkpoint_path(char path[PATH_MAX], const char *folder, uint64_t number)
{
    text_format(path, PATH_MAX, "%s/" PREFIX "%06" PRIu64, folder, number);
}

bool checkpoint_numbers(const char *folder, struct keys *numbers, struct error *error)
{
    DIR *listing = opendir(folder);
    if (!listing) {
        return FAIL(error, STATUS_INVALID, "cannot read %s: %s", folder, strerror(errno));
    }
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));) {
        uint64_t number;
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 &&
            span_to_unsigned(span_of(entry->d_name + strlen(PREFIX)), &number)) {
            char path[PATH_MAX];
            checkpoint_path(path, "", number);
            ok = strcmp(path + 1, entry->d_name) == 0
                     ? ARRAY_PUSH(numbers, number, error)
                     : FAIL(error, STATUS_INVALID, "%s/%s must be named %s", folder, entry->d_name,
                            path + 1);
        }
    }
    closedir(listing);
    if (numbers->count > 0) {
        qsort(numbers->items, numbers->count, sizeof(uint64_t), compare_unsigned);
    }
    return ok;
}

static bool list_paths(const char *folder, struct strings *paths, struct error *error)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" MANIFEST_FILE, folder);
    if (access(path, F_OK) == 0) {
        return strings_format(paths, error, "%s", folder);
    }
    struct keys numbers = {0};
    bool ok = checkpoint_numbers(folder, &numbers, error);
    for (size_t i = 0; ok && i < numbers.count; i++) {
        checkpoint_path(path, folder, numbers.items[i]);
        ok = strings_format(paths, error, "%s", path);
    }
    free(numbers.items);
    return ok;
}

bool checkpoint_paths(const char *folder, struct strings *paths, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, folder);
    bool ok = list_paths(folder, paths, error);
    watch_end(&watch);
    return ok;
}

bool checkpoint_open(struct checkpoint *checkpoint, const char *path, struct error *error)
{
    char file[PATH_MAX];
    text_format(checkpoint->path, sizeof checkpoint->path, "%s", path);
    text_format(file, sizeof file, "%s/" MANIFEST_FILE, path);
    char *text = text_file_read(file, MANIFEST_BYTES_MAX, error);
    bool ok = text && manifest_parse(&checkpoint->manifest, text, error);
    free(text);
    if (!ok) {
        return FAIL_WITHIN(error, "%s", file);
    }
    return true;
}

bool checkpoint_read(const struct checkpoint *checkpoint, const struct block_visitor *visitor,
                     struct error *error)
{
    struct shard_name name = {checkpoint->path, checkpoint->manifest.id, 0, NULL};
    for (; name.index < checkpoint->manifest.shards; name.index++) {
        TRY(shard_file_read(name, visitor, error));
    }
    return true;
}

bool checkpoint_verify(const struct checkpoint *checkpoint, struct error *error)
{
    struct file_lists lists = FILE_LISTS_INIT;
    bool ok = file_lists_load(&lists, checkpoint->path, error);
    file_lists_close(&lists);
    return ok && checkpoint_read(checkpoint, &(struct block_visitor){0}, error);
}

bool checkpoint_open_newest(struct checkpoint *checkpoint, const char *folder, bool *found,
                            struct error *error)
{
    struct strings paths = {0};
    bool ok = checkpoint_paths(folder, &paths, error);
    *found = false;
    for (size_t i = paths.count; ok && !*found && i-- > 0;) {
        *found = checkpoint_open(checkpoint, paths.items[i], error) &&
                 checkpoint_verify(checkpoint, error);
        ok = *found || error->status == STATUS_INVALID;
        if (ok && !*found) {
            log_warning("passing over a damaged checkpoint: %s", error->message);
        }
    }
    if (ok && !*found && paths.count > 0) {
        ok = FAIL_WITHIN(error, "no checkpoint in %s is whole", folder);
    }
    strings_close(&paths);
    return ok;
}

bool checkpoint_open_by_id(struct checkpoint *checkpoint, const char *folder, uint64_t id,
                           struct error *error)
{
    struct strings paths = {0};
    bool found = false;
    bool ok = checkpoint_paths(folder, &paths, error);
    for (size_t i = paths.count; ok && !found && i-- > 0;) {
        found = checkpoint_open(checkpoint, paths.items[i], error) && checkpoint->manifest.id == id;
    }
    strings_close(&paths);
    if (ok && !found) {
        return FAIL(error, STATUS_INVALID, "its checkpoint is missing from %s, or damaged", folder);
    }
    return ok;
}

/* A single checkpoint stands for itself. */
bool checkpoint_open_model(struct checkpoint *checkpoint, const char *path, struct error *error)
{
    bool found = false;
    TRY(checkpoint_open_newest(checkpoint, path, &found, error));
    if (!found) {
        return FAIL(error, STATUS_INVALID, "%s holds no checkpoint", path);
    }
    uint64_t id = checkpoint->manifest.validation.best_id;
    if (id && id != checkpoint->manifest.id && strcmp(checkpoint->path, path) != 0 &&
        !checkpoint_open_by_id(checkpoint, path, id, error)) {
        return FAIL_WITHIN(error, "the best model");
    }
    return true;
}

bool checkpoint_ends_job(const char *folder, const struct config_signature *signature)
{
    struct strings paths = {0};
    struct checkpoint newest;
    struct error ignored;
    bool ends = checkpoint_paths(folder, &paths, &ignored) && paths.count > 0 &&
                checkpoint_open(&newest, paths.items[paths.count - 1], &ignored) &&
                newest.manifest.final;
    for (size_t i = 0; ends && i < signature->count; i++) {
        const char *saved = signature_find(&newest.manifest.signature, signature->items[i].name);
        ends = saved && strcmp(saved, signature->items[i].value) == 0;
    }
    strings_close(&paths);
    return ends;
}
