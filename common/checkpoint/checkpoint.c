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

enum {
    MANIFEST_BYTES_MAX = 4 << 20
};

struct path path_in(const char *folder, const char *name)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

struct path checkpoint_path(const char *folder, const char *prefix, uint64_t number)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/%s%06" PRIu64, folder, prefix, number);
    return path;
}

bool checkpoint_numbers(const char *folder, const char *prefix, struct keys *numbers,
                        struct error *error)
{
    DIR *listing = opendir(folder);
    if (!listing) {
        return FAIL(error, STATUS_INVALID, "cannot read %s: %s", folder, strerror(errno));
    }
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));) {
        uint64_t number;
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            span_to_unsigned(span_of(entry->d_name + strlen(prefix)), &number)) {
            struct path path = checkpoint_path("", prefix, number);
            ok = strcmp(path.text + 1, entry->d_name) == 0
                     ? ARRAY_PUSH(numbers, number, error)
                     : FAIL(error, STATUS_INVALID, "%s/%s must be named %s", folder, entry->d_name,
                            path.text + 1);
        }
    }
    closedir(listing);
    if (numbers->count > 0) {
        qsort(numbers->items, numbers->count, sizeof(uint64_t), compare_unsigned);
    }
    return ok;
}

static bool list_numbered(const char *folder, const char *prefix, struct strings *paths,
                          struct error *error)
{
    struct keys numbers = {0};
    bool ok = checkpoint_numbers(folder, prefix, &numbers, error);
    for (size_t i = 0; ok && i < numbers.count; i++) {
        ok = strings_format(paths, error, "%s",
                            checkpoint_path(folder, prefix, numbers.items[i]).text);
    }
    free(numbers.items);
    return ok;
}

static bool list_paths(const char *folder, struct strings *paths, struct error *error)
{
    if (access(path_in(folder, MANIFEST_FILE).text, F_OK) == 0) {
        return strings_format(paths, error, "%s", folder);
    }
    TRY(list_numbered(folder, CHECKPOINT_PREFIX, paths, error));
    return paths->count > 0 || list_numbered(folder, VERSION_PREFIX, paths, error);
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

struct shard_name checkpoint_shard(const struct checkpoint *checkpoint, size_t age, uint32_t index,
                                   char folder[PATH_MAX])
{
    const struct manifest *manifest = &checkpoint->manifest;
    struct shard_name name = {checkpoint->path, manifest_layer(manifest, age).id, index, NULL,
                              age > 0 ? SHARD_INHERITED : SHARD_OWN};
    if (!manifest->published) {
        return name;
    }
    name.kind = age < manifest->layer_count ? SHARD_DELTA : SHARD_OWN;
    if (age > 0) {
        struct path parent = path_in(checkpoint->path, "..");
        text_format(folder, PATH_MAX, "%s",
                    checkpoint_path(parent.text, VERSION_PREFIX, manifest->number - age).text);
        name.folder = folder;
    }
    return name;
}

bool checkpoint_visit_layer(const struct checkpoint *checkpoint, size_t age,
                            const struct block_visitor *visitor, struct error *error)
{
    for (uint32_t index = 0; index < manifest_layer(&checkpoint->manifest, age).shards; index++) {
        char folder[PATH_MAX];
        TRY(block_file_visit(checkpoint_shard(checkpoint, age, index, folder), visitor, error));
    }
    return true;
}

bool checkpoint_visit_delta(const struct checkpoint *version, const struct block_visitor *visitor,
                            struct error *error)
{
    struct shard_name name = {version->path, version->manifest.id, 0, NULL, SHARD_DELTA};
    for (; name.index < version->manifest.shards; name.index++) {
        TRY(block_file_visit(name, visitor, error));
    }
    return true;
}

bool checkpoint_verify(const struct checkpoint *checkpoint, struct error *error)
{
    struct file_lists lists = FILE_LISTS_INIT;
    bool ok = file_lists_load(&lists, checkpoint->path, error);
    file_lists_close(&lists);
    for (size_t age = 0; ok && age <= checkpoint->manifest.layer_count; age++) {
        ok = checkpoint_visit_layer(checkpoint, age, &(struct block_visitor){0}, error);
    }
    return ok;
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
