/* For LD_PRELOAD: a bad disk. While the file $DISK_FAULT exists, its line says what goes wrong:
 *
 *     EFFECT CALLS PATTERN [SPARED [AFTER]]        for example: hang sync *shard-0
 *
 * EFFECT is `hang` (until the file goes), `full`, `deny`, or the milliseconds that a call takes;
 * or `full-once` or `kill`, which remove the file. CALLS is `read`, `write`, `sync`, `mkdir`,
 * `link`, `rename`, `unlink` or `any`. PATTERN matches the whole path, the new one if there are
 * two. The fault begins once the path AFTER exists, and lets the first SPARED calls through.
 *
 * With $DISK_NAMES_ALL it also refuses unnamed files, as NFS does, and with $DISK_LINKS_NONE hard
 * links, as FAT does. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function) (__extension__(__typeof__(&function)) dlsym(RTLD_NEXT, #function))

struct fault {
    char effect[16];
    char calls[16];
    char pattern[256];
    char spared[16];
    char after[256];
};

static bool read_fault(struct fault *fault)
{
    const char *path = getenv("DISK_FAULT");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) {
        return false;
    }
    char line[sizeof *fault] = "";
    syscall(SYS_read, fd, line, sizeof line - 1);
    close(fd);
    *fault = (struct fault){.spared = "0", .after = "/"};
    return sscanf(line, "%15s %15s %255s %15s %255s", fault->effect, fault->calls, fault->pattern,
                  fault->spared, fault->after) >= 3;
}

static bool is_hit(struct fault *fault, const char *call, int fd, const char *path)
{
    if (!read_fault(fault) ||
        (strcmp(fault->calls, call) != 0 && strcmp(fault->calls, "any") != 0)) {
        return false;
    }
    static atomic_long matches; /* so a process can spare calls only once */
    char link[32];
    char target[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return (path || readlink(link, target, sizeof target - 1) > 0) &&
           fnmatch(fault->pattern, path ? path : target, 0) == 0 &&
           access(fault->after, F_OK) == 0 && matches++ >= atol(fault->spared);
}

/* Returns whether the call goes ahead, and else sets errno. */
static bool passes(const char *call, int fd, const char *path)
{
    int saved_errno = errno;
    struct fault fault;
    bool hit;
    while ((hit = is_hit(&fault, call, fd, path)) && strcmp(fault.effect, "hang") == 0) {
        poll(NULL, 0, 20);
    }
    if (hit && (strcmp(fault.effect, "kill") == 0 || strcmp(fault.effect, "full-once") == 0)) {
        hit = unlinkat(AT_FDCWD, getenv("DISK_FAULT"), 0) == 0;
    }
    if (hit && strcmp(fault.effect, "kill") == 0) {
        raise(SIGKILL);
    }
    if (hit && (strncmp(fault.effect, "full", 4) == 0 || strcmp(fault.effect, "deny") == 0)) {
        errno = fault.effect[0] == 'f' ? ENOSPC : EACCES;
        return false;
    }
    if (hit) {
        poll(NULL, 0, atoi(fault.effect));
    }
    errno = saved_errno;
    return true;
}

ssize_t read(int fd, void *bytes, size_t count)
{
    return passes("read", fd, NULL) ? syscall(SYS_read, fd, bytes, count) : -1;
}

ssize_t pread(int fd, void *bytes, size_t count, off_t offset)
{
    return passes("read", fd, NULL) ? syscall(SYS_pread64, fd, bytes, count, offset) : -1;
}

size_t fread(void *items, size_t size, size_t count, FILE *stream)
{
    return passes("read", fileno(stream), NULL) ? NEXT(fread)(items, size, count, stream) : 0;
}

ssize_t write(int fd, const void *bytes, size_t count)
{
    return passes("write", fd, NULL) ? syscall(SYS_write, fd, bytes, count) : -1;
}

ssize_t pwrite(int fd, const void *bytes, size_t count, off_t offset)
{
    return passes("write", fd, NULL) ? syscall(SYS_pwrite64, fd, bytes, count, offset) : -1;
}

size_t fwrite(const void *items, size_t size, size_t count, FILE *stream)
{
    return passes("write", fileno(stream), NULL) ? NEXT(fwrite)(items, size, count, stream) : 0;
}

int fflush(FILE *stream)
{
    return !stream || passes("write", fileno(stream), NULL) ? NEXT(fflush)(stream) : EOF;
}

int fsync(int fd)
{
    return passes("sync", fd, NULL) ? (int)syscall(SYS_fsync, fd) : -1;
}

int fdatasync(int fd)
{
    return passes("sync", fd, NULL) ? (int)syscall(SYS_fdatasync, fd) : -1;
}

int sync_file_range(int fd, off64_t offset, off64_t count, unsigned flags)
{
    return passes("sync", fd, NULL) ? NEXT(sync_file_range)(fd, offset, count, flags) : -1;
}

int open(const char *path, int flags, ...)
{
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    if (unnamed && getenv("DISK_NAMES_ALL")) {
        errno = EOPNOTSUPP;
        return -1;
    }
    va_list rest;
    va_start(rest, flags);
    mode_t mode = unnamed || flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return openat(AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode)
{
    return passes("mkdir", -1, path) ? mkdirat(AT_FDCWD, path, mode) : -1;
}

ssize_t sendfile(int to, int from, off_t *offset, size_t count)
{
    return passes("write", to, NULL) ? NEXT(sendfile)(to, from, offset, count) : -1;
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    if (getenv("DISK_LINKS_NONE")) {
        errno = EPERM;
        return -1;
    }
    return passes("link", -1, to) ? NEXT(linkat)(from_folder, from, to_folder, to, flags) : -1;
}

int rename(const char *from, const char *to)
{
    return passes("rename", -1, to) ? renameat(AT_FDCWD, from, AT_FDCWD, to) : -1;
}

int unlink(const char *path)
{
    return passes("unlink", -1, path) ? unlinkat(AT_FDCWD, path, 0) : -1;
}
