#include "common/base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/watch.h"

static bool cannot_write(enum status status, const char *path, int cause, struct error *error)
{
    return FAIL(error, status, "cannot write %s: %s", path, strerror(cause));
}

static bool is_written_in_place(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

static bool check_writable(const char *path, struct error *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT) {
        return cannot_write(STATUS_INVALID, path, errno, error);
    }
    if (exists ? S_ISDIR(status.st_mode) : path[strlen(path) - 1] == '/') {
        return cannot_write(STATUS_INVALID, path, EISDIR, error);
    }
    char copy[PATH_MAX];
    text_format(copy, sizeof copy, "%s", path);
    return access(exists && is_written_in_place(path) ? path : dirname(copy), W_OK) == 0 ||
           cannot_write(STATUS_INVALID, path, errno, error);
}

bool output_check(const char *path, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    bool ok = check_writable(path, error);
    watch_end(&watch);
    return ok;
}

static bool same_inode(const char *path, const char *other, mode_t type)
{
    struct stat a;
    struct stat b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && (a.st_mode & S_IFMT) == type &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool output_is_same(const char *path, const char *other)
{
    if (access(path, F_OK) == 0) {
        return same_inode(path, other, S_IFREG) || same_inode(path, other, S_IFDIR);
    }
    char copies[4][PATH_MAX];
    for (size_t i = 0; i < 4; i++) {
        text_format(copies[i], PATH_MAX, "%s", i % 2 ? other : path);
    }
    return strcmp(basename(copies[0]), basename(copies[1])) == 0 &&
           same_inode(dirname(copies[2]), dirname(copies[3]), S_IFDIR);
}

static bool make_folder(const char *path)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    bool ok = mkdir(path, 0777) == 0 || errno == EEXIST;
    watch_end(&watch);
    return ok;
}

bool output_make_folder(const char *path, struct error *error)
{
    for (size_t length = 1; length <= strlen(path); length++) {
        char parent[PATH_MAX];
        text_format(parent, sizeof parent, "%.*s", (int)length, path);
        if ((path[length] == '/' || !path[length]) && !make_folder(parent)) {
            return FAIL(error, STATUS_INVALID, "cannot make the folder %s: %s", parent,
                        strerror(errno));
        }
    }
    return true;
}

static bool is_pipe(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

static int open_empty(const char *path)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666);
    watch_end(&watch);
    return fd;
}

/* A named pipe with no reader cannot be waited on with a deadline, only tried again. */
FILE *output_open(const char *path, const struct deadline *deadline, struct error *error)
{
    struct wait wait = wait_begin(deadline);
    int fd;
    while ((fd = open_empty(path)) < 0) {
        int cause = errno;
        char whom[PATH_MAX];
        text_format(whom, sizeof whom, "a reader of %s", path);
        if (cause != ENXIO || !is_pipe(path)) {
            cannot_write(STATUS_FAILED, path, cause, error);
            return NULL;
        }
        if (!wait_continue(&wait, whom, error)) {
            return NULL;
        }
        poll(NULL, 0, WAIT_CHECK_MS);
    }
    fcntl(fd, F_SETFL, 0);
    FILE *stream = fdopen(fd, "w");
    if (!stream) {
        cannot_write(STATUS_FAILED, path, errno, error);
        close(fd);
    }
    return stream;
}

bool output_replace(const char *path, struct span content, const struct deadline *deadline,
                    struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    bool in_place = is_written_in_place(path);
    watch_end(&watch);
    char temporary[PATH_MAX + 32];
    text_format(temporary, sizeof temporary, "%s.%d.tmp", path, (int)getpid());
    FILE *stream = output_open(in_place ? path : temporary, deadline, error);
    TRY(stream);
    watch_begin(&watch, WATCH_WRITE, path);
    bool ok =
        fwrite(content.bytes, 1, content.length, stream) == content.length && fflush(stream) == 0;
    if (ok && !in_place) {
        ok = fsync(fileno(stream)) == 0 && rename(temporary, path) == 0;
    }
    if (!ok) {
        cannot_write(STATUS_FAILED, path, errno, error);
    }
    fclose(stream);
    if (!ok && !in_place) {
        unlink(temporary);
    }
    watch_end(&watch);
    return ok;
}

const char *output_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int output_open_temporary(struct error *error)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/sounder-XXXXXX", output_temporary_folder());
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, output_temporary_folder());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        error_set(error, STATUS_FAILED, "%s", strerror(errno));
    } else {
        unlink(path);
    }
    watch_end(&watch);
    return fd;
}
