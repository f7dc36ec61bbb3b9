/* A draft has no name until it is whole, so it goes with the process however that ends. Some file
 * systems, such as NFS, cannot do that. There it is PATH.PID.tmp, which a stop signal removes. */
#include "common/base/draft_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/array.h"
#include "common/base/file_io.h"
#include "common/base/file_sync.h"
#include "common/base/text.h"
#include "common/base/watch.h"

static char temporary[PATH_MAX + 32];
static atomic_bool is_named;

static void remove_and_die(int signal_number)
{
    if (is_named) {
        unlink(temporary);
    }
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

/* Call it before the temporary name exists. */
static void choose_name(const char *path)
{
    static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
    text_format(temporary, sizeof temporary, "%s.%d.tmp", path, (int)getpid());
    is_named = true;
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
        struct sigaction action;
        if (sigaction(STOP_SIGNALS[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
            sigaction(STOP_SIGNALS[i], &(struct sigaction){.sa_handler = remove_and_die}, NULL);
        }
    }
}

static bool cannot_write(const char *path, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
}

/* An unnamed file can be given a name only through /proc. */
static int open_unnamed(const char *path)
{
    char copy[PATH_MAX];
    text_format(copy, sizeof copy, "%s", path);
    return access("/proc/self/fd", X_OK) == 0
               ? open(dirname(copy), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666)
               : -1;
}

bool draft_open(struct draft_file *draft, const char *path, uint64_t bytes, struct error *error)
{
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on the size is an error like a full disk */
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    *draft = (struct draft_file){path, open_unnamed(path)};
    if (draft->fd < 0) {
        choose_name(path);
        draft->fd = open(temporary, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    }
    /* Not posix_fallocate(), which would write the whole file where this is not supported. */
    bool ok =
        draft->fd >= 0 && (fallocate(draft->fd, 0, 0, (off_t)bytes) == 0 || errno == EOPNOTSUPP);
    watch_end(&watch);
    return ok || cannot_write(path, error);
}

bool draft_write(const struct draft_file *draft, uint64_t offset, const void *bytes, size_t length,
                 struct error *error)
{
    if (!file_write_at(draft->fd, draft->path, offset, bytes, length, error)) {
        return FAIL_WITHIN(error, "cannot write %s", draft->path);
    }
    return true;
}

bool draft_read(const struct draft_file *draft, uint64_t offset, void *bytes, size_t length,
                struct error *error)
{
    if (!file_read_at(draft->fd, draft->path, offset, bytes, length, error)) {
        error->status = STATUS_FAILED;
        return FAIL_WITHIN(error, "cannot read back %s", draft->path);
    }
    return true;
}

/* A link cannot replace a file, so it is made under the temporary name. */
static bool link_unnamed(const struct draft_file *draft)
{
    char unnamed[64];
    text_format(unnamed, sizeof unnamed, "/proc/self/fd/%d", draft->fd);
    choose_name(draft->path);
    unlink(temporary);
    return linkat(AT_FDCWD, unnamed, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) == 0;
}

bool draft_commit(struct draft_file *draft, struct error *error)
{
    TRY(file_sync(draft->fd, draft->path, error));
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, draft->path);
    bool ok = (is_named || link_unnamed(draft)) && rename(temporary, draft->path) == 0;
    watch_end(&watch);
    if (!ok) {
        return cannot_write(draft->path, error);
    }
    is_named = false;
    return true;
}

void draft_close(struct draft_file *draft)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, draft->path);
    if (draft->fd >= 0) {
        close(draft->fd);
    }
    if (is_named) {
        unlink(temporary);
        is_named = false;
    }
    watch_end(&watch);
}
