#include "common/data/io/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/output_file.h"
#include "common/base/watch.h"
#include "common/data/io/container.h"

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
                      struct file_stamp stamp, struct error *error)
{
    files->bytes += size;
    TRY(strings_add(&files->paths, path, strlen(path), error));
    TRY(ARRAY_PUSH(&files->stamps, stamp, error));
    return ARRAY_PUSH(&files->sizes, size, error);
}

static bool add_pipe(struct data_files *files, const char *path, struct error *error)
{
    TRY(add_entry(files, path, 0, (struct file_stamp){.kind = FILE_PIPE}, error));
    files->pipe = files->pipe ? files->pipe : files->paths.items[files->paths.count - 1];
    return true;
}

/* Hashes samples of the file's first `size` bytes, for the stamp and onto *fingerprint. */
static bool take_samples(const char *path, uint64_t size, struct file_stamp *stamp,
                         uint64_t *fingerprint, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return cannot_read(path, error);
    }
    char sample[SAMPLE_BYTES];
    size_t wanted = MIN(size, SAMPLE_BYTES);
    ssize_t length = 0;
    stamp->samples = size;
    for (uint64_t i = 0; length >= 0 && i < SAMPLES; i++) {
        if (i == 0 || size > wanted) {
            length = pread(fd, sample, wanted, (off_t)((size - wanted) * i / (SAMPLES - 1)));
        }
        if (i == 0) {
            struct span start = {sample, (size_t)MAX(length, 0)};
            stamp->is_plain = source_is_plain(start);
            stamp->is_parquet = container_is_parquet(start);
            stamp->is_json_lines = container_is_json_lines(start);
        }
        stamp->samples = hash_bytes(sample, (size_t)MAX(length, 0), stamp->samples);
        *fingerprint = hash_bytes(sample, (size_t)MAX(length, 0), *fingerprint ^ size);
    }
    bool ok = length >= 0 || cannot_read(path, error);
    close(fd);
    return ok;
}

static bool add_file(struct data_files *files, const char *path, const struct stat *status,
                     struct error *error)
{
    struct file_stamp stamp = {
        .kind = FILE_REGULAR, .inode = status->st_ino, .modified = status->st_mtim};
    uint64_t size = (uint64_t)status->st_size;
    TRY(take_samples(path, size, &stamp, &files->fingerprint, error));
    stamp.is_parquet &= !files->command;
    stamp.is_plain &= !stamp.is_parquet;
    return add_entry(files, path, size, stamp, error);
}

static bool add_path(struct data_files *files, const char *path, unsigned depth,
                     struct error *error);

static int is_data_name(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_name[0] != '_' &&
           strcmp(entry->d_name, META_FILE) != 0;
}

/* A writer may rename its temporary file between our listing the folder and opening that. */
static bool add_unless_gone(struct data_files *files, const char *path, unsigned depth,
                            struct error *error)
{
    return add_path(files, path, depth, error) ||
           (lstat(path, &(struct stat){0}) != 0 && errno == ENOENT);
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
        ok = ok && add_unless_gone(files, path, depth + 1, error);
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
    return S_ISREG(status.st_mode) ? add_file(files, path, &status, error)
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
        ok = add_unless_gone(files, matches.gl_pathv[i], 0, error);
    }
    globfree(&matches);
    return ok;
}

static bool add_remote(struct data_files *files, const char *url, struct error *error)
{
    if (!files->command) {
        return FAIL(error, STATUS_INVALID,
                    "%s needs a --pipe-command to fetch it, such as 'aws s3 cp \"$1\" -'", url);
    }
    files->fingerprint = hash_string(url, files->fingerprint);
    struct file_stamp stamp = {.kind = FILE_REMOTE, .samples = hash_string(url, 0)};
    return add_entry(files, url, 0, stamp, error);
}

static bool add_pattern(struct data_files *files, const char *pattern, struct error *error)
{
    size_t before = files->paths.count;
    if (strcmp(pattern, STANDARD_INPUT) == 0) {
        TRY(add_pipe(files, pattern, error));
    } else if (files_is_remote(pattern)) {
        TRY(add_remote(files, pattern, error));
    } else if (access(pattern, F_OK) == 0 || !strpbrk(pattern, "*?[{")) {
        TRY(add_path(files, pattern, 0, error));
    } else {
        TRY(add_matches(files, pattern, error));
    }
    if (files->paths.count <= before) {
        return FAIL(error, STATUS_INVALID, "%s holds no data files", pattern);
    }
    files->stamps.items[before].named = strcmp(files->paths.items[before], pattern) == 0;
    size_t written = access(pattern, F_OK) == 0 ? strlen(pattern) : strcspn(pattern, "*?[{");
    for (size_t i = before; i < files->paths.count; i++) {
        files->stamps.items[i].written_bytes = (uint32_t)written;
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
    free(files->stamps.items);
    read_log_destroy(files->log);
    free(files->seek_points.items);
    *files = (struct data_files){0};
}

static bool copy_places(struct data_files *to, const struct data_files *from,
                        const struct file_list *list, const uint32_t *places, struct error *error)
{
    for (size_t i = 0; i < list->files.count; i++) {
        const struct listed_file *file = &list->files.items[i];
        struct file_stamp stamp = from->stamps.items[places[i]];
        stamp.samples = file->samples;
        TRY(add_entry(to, from->paths.items[places[i]], file->size, stamp, error));
    }
    to->peeked = allocate(to->paths.count, sizeof(struct source *), error);
    return to->peeked != NULL;
}

bool files_narrow(struct data_files *files, const struct file_list *list, const uint32_t *places,
                  struct error *error)
{
    struct data_files kept = {
        .fingerprint = list->fingerprint, .command = files->command, .holdout = files->holdout};
    bool ok = copy_places(&kept, files, list, places, error);
    for (size_t i = 0; ok && i < kept.paths.count; i++) {
        /* A source points at its path. */
        SWAP(char *, kept.paths.items[i], files->paths.items[places[i]]);
        SWAP(struct source *, kept.peeked[i], files->peeked[places[i]]);
        if (!kept.pipe && kept.stamps.items[i].kind == FILE_PIPE) {
            kept.pipe = kept.paths.items[i];
        }
    }
    if (ok) {
        SWAP(struct data_files, kept, *files);
    }
    files_close(&kept);
    return ok;
}

static bool check_start(const struct data_files *files, size_t file, uint64_t size,
                        uint64_t samples, struct error *error)
{
    const char *path = files->paths.items[file];
    struct stat status;
    if (stat(path, &status) != 0) {
        return FAIL(error, STATUS_INVALID, "cannot open it: %s", strerror(errno));
    }
    uint64_t now = (uint64_t)status.st_size;
    if (now < size || (now > size && files->command)) {
        return FAIL(error, STATUS_REFUSED,
                    "it had %" PRIu64 " bytes when the job started, and has %" PRIu64 " now", size,
                    now);
    }
    struct file_stamp found = {.samples = ~samples};
    TRY(!S_ISREG(status.st_mode) || take_samples(path, size, &found, &(uint64_t){0}, error));
    if (found.samples != samples) {
        return FAIL(error, STATUS_REFUSED, "it has other contents than when the job started");
    }
    return true;
}

bool files_check_start(const struct data_files *files, size_t file, uint64_t size, uint64_t samples,
                       struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_READ, files->paths.items[file]);
    bool ok = check_start(files, file, size, samples, error);
    watch_end(&watch);
    return ok;
}

static bool is_untouched(const struct file_stamp *stamp, uint64_t size, const struct stat *status)
{
    return (uint64_t)status->st_size == size && status->st_ino == stamp->inode &&
           status->st_mtim.tv_sec == stamp->modified.tv_sec &&
           status->st_mtim.tv_nsec == stamp->modified.tv_nsec;
}

/* Guards what files_check() changes in any stamp. It is never held across a call on a file. */
static pthread_mutex_t stamps_lock = PTHREAD_MUTEX_INITIALIZER;

static struct file_stamp stamp_of(const struct data_files *files, size_t file)
{
    pthread_mutex_lock(&stamps_lock);
    struct file_stamp stamp = files->stamps.items[file];
    pthread_mutex_unlock(&stamps_lock);
    return stamp;
}

/* Returns whether this is the file's first change. */
static bool note_change(struct file_stamp *stamp, const struct stat *status)
{
    pthread_mutex_lock(&stamps_lock);
    bool is_first = !stamp->warned;
    stamp->warned = true;
    stamp->inode = status->st_ino;
    stamp->modified = status->st_mtim;
    pthread_mutex_unlock(&stamps_lock);
    return is_first;
}

bool files_check(const struct data_files *files, size_t file, enum file_moment moment,
                 struct error *error)
{
    const char *path = files->paths.items[file];
    struct file_stamp stamp = stamp_of(files, file);
    uint64_t size = files->sizes.items[file];
    if (stamp.kind != FILE_REGULAR) {
        return true;
    }
    struct stat status = {0};
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    bool exists = stat(path, &status) == 0;
    watch_end(&watch);
    /* A reader keeps a file that is removed or renamed over. */
    bool is_detached = moment == AFTER_READING && (!exists || status.st_ino != stamp.inode);
    if (is_detached || (exists && is_untouched(&stamp, size, &status))) {
        return true;
    }
    if (!files_check_start(files, file, size, stamp.samples, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    bool warns = note_change(&files->stamps.items[file], &status);
    if (warns && (uint64_t)status.st_size > size) {
        log_warning("%s has grown; only the %" PRIu64 " bytes that the job started with are read",
                    path, size);
    } else if (warns) {
        log_warning("%s has been written since the job started; its size and samples are the same",
                    path);
    }
    return true;
}

struct source *files_open(const struct data_files *files, size_t file,
                          const struct deadline *deadline, struct error *error)
{
    struct source *source = files->peeked[file];
    if (source) {
        files->peeked[file] = NULL;
        source_set_deadline(source, deadline);
        return source;
    }
    if (!files_check(files, file, BEFORE_READING, error)) {
        return NULL;
    }
    /* Some file systems give no sizes, so an empty file is read on unless it is known to grow. */
    struct file_stamp stamp = stamp_of(files, file);
    uint64_t size = files->sizes.items[file];
    bool is_sized = stamp.kind == FILE_REGULAR && !files->command && (size > 0 || stamp.warned);
    source = source_create(files->paths.items[file], files->command, is_sized ? size : UNSIZED,
                           deadline, error);
    /* It may have been replaced in between. */
    if (source && !files_check(files, file, BEFORE_READING, error)) {
        source_destroy(source);
        return NULL;
    }
    return source;
}

void files_put_back(const struct data_files *files, size_t file, struct source *source)
{
    if (files->stamps.items[file].kind == FILE_PIPE) {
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
