#include "common/base/output_file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(enum status status, const char *path, int cause, struct error *error)
{
    return FAIL(error, status, "cannot write %s: %s", path, strerror(cause));
}

static bool is_written_in_place(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

bool output_check(const char *path, struct error *error)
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

/* Returns 0 or the errno. */
static int write_whole(const char *path, struct span content, bool sync)
{
    FILE *stream = fopen(path, "we");
    if (!stream) {
        return errno;
    }
    bool ok = fwrite(content.bytes, 1, content.length, stream) == content.length &&
              fflush(stream) == 0 && (!sync || fsync(fileno(stream)) == 0);
    int cause = ok ? 0 : errno;
    return fclose(stream) != 0 && ok ? errno : cause;
}

bool output_replace(const char *path, struct span content, struct error *error)
{
    if (is_written_in_place(path)) {
        int cause = write_whole(path, content, false);
        return !cause || cannot_write(STATUS_FAILED, path, cause, error);
    }
    char temporary[PATH_MAX + 32];
    text_format(temporary, sizeof temporary, "%s.%d.tmp", path, (int)getpid());
    int cause = write_whole(temporary, content, true);
    if (!cause && rename(temporary, path) != 0) {
        cause = errno;
    }
    if (cause) {
        unlink(temporary);
    }
    return !cause || cannot_write(STATUS_FAILED, path, cause, error);
}
