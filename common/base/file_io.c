#include "common/base/file_io.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/base/watch.h"

enum {
    CALL_BYTES_MAX = 4 << 20 /* so that a slow disk shows progress */
};

bool file_read_at(int fd, const char *path, uint64_t offset, void *bytes, size_t length,
                  struct error *error)
{
    for (size_t done = 0; done < length;) {
        struct watch watch;
        watch_begin(&watch, WATCH_READ, path);
        ssize_t count = pread(fd, (char *)bytes + done, MIN(length - done, CALL_BYTES_MAX),
                              (off_t)(offset + done));
        watch_end(&watch);
        if (count <= 0) {
            return FAIL(error, STATUS_INVALID, "%s", count ? strerror(errno) : "it is cut short");
        }
        done += (size_t)count;
    }
    return true;
}

bool file_write_at(int fd, const char *path, uint64_t offset, const void *bytes, size_t length,
                   struct error *error)
{
    for (size_t done = 0; done < length;) {
        struct watch watch;
        watch_begin(&watch, WATCH_WRITE, path);
        ssize_t count = pwrite(fd, (const char *)bytes + done, MIN(length - done, CALL_BYTES_MAX),
                               (off_t)(offset + done));
        watch_end(&watch);
        if (count <= 0) {
            return FAIL(error, STATUS_FAILED, "%s", strerror(count ? errno : ENOSPC));
        }
        done += (size_t)count;
    }
    return true;
}
