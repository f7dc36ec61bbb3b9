#include "common/data/io/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/output_file.h"
#include "common/base/watch.h"

enum {
    SAMPLE_BYTES = 4096,
    SAMPLES = 16,
    FOLDER_DEPTH_MAX = 16
};

static bool cannot_read(const char *path, struct error *error)
{
    return FAIL(error, STATUS_INVALID, "cannot read %s: %s", path, strerror(errno));
}

static bool add_entry(struct data_files *files, const char *path, uint64_t size,
                      struct error *error)
{
    files->bytes += size;
    TRY(strings_add(&files->paths, path, strlen(path), error));
    return ARRAY_PUSH(&files->sizes, size, error);
}

static bool add_pipe(struct data_files *files, const char *path, struct error *error)
{
    TRY(add_entry(files, path, 0, error));
    files->pipe = files->pipe ? files->pipe : files->paths.items[files->paths.count - 1];
    return true;
}

static bool add_file(struct data_files *files, const char *path, uint64_t size, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return cannot_read(path, error);
    }
    bool ok = true;
    for (uint64_t i = 0; ok && i < SAMPLES; i++) {
        char sample[SAMPLE_BYTES];
        uint64_t offset = (size - MIN(size, SAMPLE_BYTES)) * i / (SAMPLES - 1);
        ssize_t length = pread(fd, sample, sizeof sample, (off_t)offset);
        ok = length >= 0 || cannot_read(path, error);
        files->fingerprint = hash_bytes(sample, ok ? (size_t)length : 0, files->fingerprint ^ size);
    }
    close(fd);
    return ok && add_entry(files, path, size, error);
}

static bool add_path(struct data_files *files, const char *path, unsigned depth,
                     struct error *error);

static int is_data_name(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_name[0] != '_' &&
           strcmp(entry->d_name, META_FILE) != 0;
}

static bool add_folder(struct data_files *files, const char *folder, unsigned depth,
                       struct error *error)
{
    if (depth == FOLDER_DEPTH_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "%s is more than %d folders deep", folder,
                    FOLDER_DEPTH_MAX);
    }
    struct dirent **entries;
    int count = scandir(folder, &entries, is_data_name, alphasort);
    if (count < 0) {
        return cannot_read(folder, error);
    }
    bool ok = true;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX + NAME_MAX];
        const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
        text_format(path, sizeof path, "%s%s%s", folder, slash, entries[i]->d_name);
        ok = ok && add_path(files, path, depth + 1, error);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool add_path(struct data_files *files, const char *path, unsigned depth,
                     struct error *error)
{
    watch_note_progress();
    struct stat status;
    if (stat(path, &status) != 0) {
        return cannot_read(path, error);
    }
    if (S_ISDIR(status.st_mode)) {
        return add_folder(files, path, depth, error);
    }
    return S_ISREG(status.st_mode) ? add_file(files, path, (uint64_t)status.st_size, error)
                                   : add_pipe(files, path, error);
}

static bool add_matches(struct data_files *files, const char *pattern, struct error *error)
{
    glob_t matches;
    bool ok = glob(pattern, GLOB_BRACE, NULL, &matches) == 0;
    if (!ok) {
        error_set(error, STATUS_INVALID, "no file matches %s", pattern);
    }
    for (size_t i = 0; ok && i < matches.gl_pathc; i++) {
        ok = add_path(files, matches.gl_pathv[i], 0, error);
    }
    globfree(&matches);
    return ok;
}

static bool add_pattern(struct data_files *files, const char *pattern, struct error *error)
{
    if (strcmp(pattern, STANDARD_INPUT) == 0) {
        return add_pipe(files, pattern, error);
    }
    if (files_is_remote(pattern)) {
        files->fingerprint = hash_string(pattern, files->fingerprint);
        return files->command
                   ? add_entry(files, pattern, 0, error)
                   : FAIL(error, STATUS_INVALID,
                          "%s needs a --pipe-command to fetch it, such as 'aws s3 cp \"$1\" -'",
                          pattern);
    }
    size_t before = files->paths.count;
    bool literal = access(pattern, F_OK) == 0 || !strpbrk(pattern, "*?[{");
    TRY(literal ? add_path(files, pattern, 0, error) : add_matches(files, pattern, error));
    if (files->paths.count <= before) {
        return FAIL(error, STATUS_INVALID, "%s holds no data files", pattern);
    }
    return true;
}

static bool add_list(struct data_files *files, const char *list, struct error *error)
{
    if (access(list, F_OK) == 0 || strchr(list, '{')) {
        return add_pattern(files, list, error);
    }
    struct span rest = span_of(list);
    for (struct span item; span_split(&rest, ',', &item);) {
        item = span_trim(item);
        char pattern[PATH_MAX + 1];
        text_format(pattern, sizeof pattern, "%.*s", (int)item.length, item.bytes);
        TRY(item.length == 0 || add_pattern(files, pattern, error));
    }
    return true;
}

bool files_find(struct data_files *files, const struct strings *patterns, const char *command,
                struct error *error)
{
    *files = (struct data_files){.command = command};
    for (size_t i = 0; i < patterns->count; i++) {
        struct watch watch;
        watch_begin(&watch, WATCH_ACCESS, patterns->items[i]);
        bool ok = add_list(files, patterns->items[i], error);
        watch_end(&watch);
        TRY(ok);
    }
    files->peeked = allocate(files->paths.count, sizeof(struct source *), error);
    return files->peeked != NULL;
}

void files_close(struct data_files *files)
{
    for (size_t i = 0; files->peeked && i < files->paths.count; i++) {
        source_destroy(files->peeked[i]);
    }
    free(files->peeked);
    strings_close(&files->paths);
    free(files->sizes.items);
    *files = (struct data_files){0};
}

struct source *files_open(const struct data_files *files, size_t file,
                          const struct deadline *deadline, struct error *error)
{
    struct source *source = files->peeked[file];
    if (!source) {
        return source_create(files->paths.items[file], files->command, deadline, error);
    }
    files->peeked[file] = NULL;
    source_set_deadline(source, deadline);
    return source;
}

void files_put_back(const struct data_files *files, size_t file, struct source *source)
{
    const char *path = files->paths.items[file];
    struct stat status;
    if (strcmp(path, STANDARD_INPUT) == 0 ||
        (stat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        files->peeked[file] = source;
    } else {
        source_destroy(source);
    }
}

bool files_include(const struct data_files *files, const char *path)
{
    for (size_t i = 0; i < files->paths.count; i++) {
        const char *each = files->paths.items[i];
        if (output_is_same(strcmp(each, STANDARD_INPUT) == 0 ? "/dev/stdin" : each, path)) {
            return true;
        }
    }
    return false;
}
