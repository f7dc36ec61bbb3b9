#include "common/checkpoint/layer_links.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/base/file_sync.h"
#include "common/base/log.h"
#include "common/base/watch.h"

enum {
    COPIED_BYTES = 4 << 20 /* at a time, so that a slow copy is not taken for a stalled one */
};

static bool copy_bytes(int from, int to, const char *path, struct error *error)
{
    for (ssize_t copied = 1; copied != 0;) {
        struct watch watch;
        watch_begin(&watch, WATCH_WRITE, path);
        copied = sendfile(to, from, NULL, COPIED_BYTES);
        watch_end(&watch);
        if (copied < 0 && errno != EINTR) {
            return FAIL(error, STATUS_FAILED, "%s: %s", path, strerror(errno));
        }
        TRY(watch_continue(error));
    }
    return file_sync(to, path, error);
}

static bool copy_file(const char *from_path, const char *to_path, struct error *error)
{
    int from = open(from_path, O_RDONLY | O_CLOEXEC);
    if (from < 0) {
        return FAIL(error, STATUS_FAILED, "%s: %s", from_path, strerror(errno));
    }
    int to = open(to_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool ok = to >= 0 ? copy_bytes(from, to, to_path, error)
                      : FAIL(error, STATUS_FAILED, "%s: %s", to_path, strerror(errno));
    if (to >= 0) {
        close(to);
    }
    close(from);
    return ok;
}

/* A request may be repeated, so the name may be taken. */
static bool inherit_file(struct shard_name source, const char *folder, int *link_fault,
                         struct error *error)
{
    char from[PATH_MAX];
    char to[PATH_MAX];
    shard_path(source, from);
    shard_path(
        (struct shard_name){folder, source.checkpoint_id, source.index, NULL, SHARD_INHERITED}, to);
    unlink(to);
    if (linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0) {
        return watch_continue(error);
    }
    *link_fault = errno;
    return copy_file(from, to, error);
}

bool layers_inherit(const struct checkpoint *parent, const char *folder, struct error *error)
{
    int link_fault = 0;
    for (size_t age = 0; age <= parent->manifest.layer_count; age++) {
        for (uint32_t shard = 0; shard < manifest_layer(&parent->manifest, age).shards; shard++) {
            char source[PATH_MAX];
            TRY(inherit_file(checkpoint_shard(parent, age, shard, source), folder, &link_fault,
                             error));
        }
    }
    if (link_fault) {
        log_warning("the files of %s were copied, since they could not be linked: %s", parent->path,
                    strerror(link_fault));
    }
    return true;
}
