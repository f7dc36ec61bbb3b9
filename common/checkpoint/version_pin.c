#include "common/checkpoint/version_pin.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/watch.h"
#include "common/checkpoint/checkpoint.h"

enum {
    ATTEMPTS = 8
};

static int pin_base(const struct checkpoint *version)
{
    char base[PATH_MAX];
    struct path manifest = path_in(
        checkpoint_shard(version, version->manifest.layer_count, 0, base).folder, MANIFEST_FILE);
    int fd = open(manifest.text, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && (flock(fd, LOCK_SH) != 0 || access(manifest.text, F_OK) != 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* A quick job may prune a version between its listing and its pin. */
int version_pin(const char *path)
{
    int fd = -1;
    bool has_vanished = true;
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    for (int attempt = 0; fd < 0 && has_vanished && attempt < ATTEMPTS; attempt++) {
        struct strings paths = {0};
        struct checkpoint newest;
        struct error unused;
        bool is_listed = checkpoint_paths(path, &paths, &unused) && paths.count > 0;
        const char *newest_path = is_listed ? paths.items[paths.count - 1] : NULL;
        if (is_listed && checkpoint_open(&newest, newest_path, &unused) &&
            newest.manifest.published) {
            fd = pin_base(&newest);
        }
        has_vanished = is_listed && access(newest_path, F_OK) != 0;
        strings_close(&paths);
    }
    watch_end(&watch);
    return fd;
}

/* On NFS an exclusive lock takes a descriptor that may write. */
bool version_bar_pins(const char *path, int *fd)
{
    *fd = open(path_in(path, MANIFEST_FILE).text, O_RDWR | O_CLOEXEC);
    if (*fd < 0 || flock(*fd, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    bool is_pinned = errno == EWOULDBLOCK;
    close(*fd);
    *fd = -1;
    return !is_pinned;
}
