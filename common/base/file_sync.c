#include "common/base/file_sync.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/base/watch.h"

/* Older kernel headers lack these. */
#ifndef CIFS_SUPER_MAGIC
#define CIFS_SUPER_MAGIC 0xFF534D42
#define SMB2_SUPER_MAGIC 0xFE534D42
#define FUSE_SUPER_MAGIC 0x65735546
#endif

enum {
    STEP_BYTES = 4 << 20,
    AHEAD_BYTES =
        8 * STEP_BYTES /* on their way while a step is waited for, to keep the disk busy */
};

static bool cannot_sync(const char *path, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "%s: %s", path, strerror(errno));
}

/* A failure that is reported here is not reported again by fsync(). */
static bool sync_range(int fd, off_t offset, unsigned flags)
{
    return offset < 0 || sync_file_range(fd, offset, STEP_BYTES, flags) == 0 || errno == ENOSYS ||
           errno == EINVAL || errno == ESPIPE || errno == EOPNOTSUPP;
}

static bool write_back(int fd, const char *path, struct error *error)
{
    const unsigned waits =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    struct stat status;
    if (fstat(fd, &status) != 0) {
        return cannot_sync(path, error);
    }
    if (status.st_size <= STEP_BYTES) {
        return true;
    }
    for (off_t offset = 0; offset < status.st_size + AHEAD_BYTES; offset += STEP_BYTES) {
        if (!sync_range(fd, offset, SYNC_FILE_RANGE_WRITE) ||
            !sync_range(fd, offset - AHEAD_BYTES, waits)) {
            return cannot_sync(path, error);
        }
        TRY(watch_continue(error));
    }
    return true;
}

bool file_sync(int fd, const char *path, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_SYNC, path);
    bool ok = write_back(fd, path, error) && (fsync(fd) == 0 || cannot_sync(path, error));
    watch_end(&watch);
    return ok;
}

static bool flushes_on_close(int fd)
{
    struct statfs status;
    if (fstatfs(fd, &status) != 0) {
        return false;
    }
    uint32_t type = (uint32_t)status.f_type;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC ||
           type == FUSE_SUPER_MAGIC;
}

bool file_prepare_close(int fd, const char *path, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_SYNC, path);
    bool ok = !flushes_on_close(fd) || write_back(fd, path, error);
    watch_end(&watch);
    return ok;
}
