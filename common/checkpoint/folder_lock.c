/* The lock is flock() on FOLDER/lock. Network file systems bend that in two ways:
 *
 * - On SMB it is mandatory, so nobody else can read the locked file. The holder's token is
 *   therefore in another, FOLDER/lock-owner.
 * - On NFS a crashed host's lock stands until its lease runs out. So the holder keeps changing a
 *   count beside its token, and a newcomer that sees no change waits for the lock.
 *
 * The owner's file is opened anew for each read and write, since NFS promises only that an open
 * sees what was written before the last close. flock() alone decides who has the folder. */
#include "common/checkpoint/folder_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/watch.h"

#define LOCK_FILE "lock"
#define OWNER_FILE "lock-owner"

enum {
    RENEW_MS = 500
};

struct owner {
    uint64_t token;
    uint64_t renewals;
};

/* Zeroed if it cannot be read. */
static struct owner read_owner(const char *folder)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" OWNER_FILE, folder);
    struct owner owner = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        owner = read(fd, &owner, sizeof owner) == sizeof owner ? owner : (struct owner){0};
        close(fd);
    }
    return owner;
}

static bool write_owner(const char *path, struct owner owner, bool is_new)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | (is_new ? O_CREAT : 0), 0666);
    if (fd < 0) {
        return false;
    }
    bool ok = write(fd, &owner, sizeof owner) == sizeof owner && (!is_new || fsync(fd) == 0);
    return close(fd) == 0 && ok;
}

/* A renewal that fails or stalls only makes a newcomer wait, so it is not watched. */
static void keep_renewing(void *context)
{
    struct folder_lock *lock = context;
    monitor_enter(&lock->monitor);
    for (uint64_t renewals = 1; !lock->releasing; renewals++) {
        write_owner(lock->owner_path, (struct owner){lock->token, renewals}, false);
        monitor_wait_for(&lock->monitor, RENEW_MS);
    }
    monitor_leave(&lock->monitor);
}

static bool await_lock(int fd, const char *folder, uint64_t timeout_ms, struct error *error)
{
    struct deadline deadline = {.timeout_ms = timeout_ms};
    struct wait wait = wait_begin(&deadline);
    struct owner first = read_owner(folder);
    char whom[PATH_MAX + 64];
    text_format(whom, sizeof whom, "%s/" LOCK_FILE ", whose holder shows no sign of life", folder);
    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK && errno != EACCES) { /* SMB says the latter */
            return FAIL(error, STATUS_FAILED, "%s/" LOCK_FILE ": %s", folder, strerror(errno));
        }
        struct owner owner = read_owner(folder);
        if (owner.token && memcmp(&owner, &first, sizeof owner) != 0) {
            return FAIL(error, STATUS_REFUSED, "another job is using %s", folder);
        }
        TRY(wait_continue(&wait, whom, error));
        TRY(watch_continue(error));
        poll(NULL, 0, WAIT_CHECK_MS);
    }
    return true;
}

static bool acquire(struct folder_lock *lock, const char *folder, uint64_t token,
                    uint64_t timeout_ms, struct error *error)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" LOCK_FILE, folder);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) {
        return FAIL(error, STATUS_INVALID, "%s: %s", path, strerror(errno));
    }
    *lock = (struct folder_lock){.fd = fd, .monitor = MONITOR_INIT, .token = token};
    text_format(lock->owner_path, sizeof lock->owner_path, "%s/" OWNER_FILE, folder);
    if (!await_lock(fd, folder, timeout_ms, error) ||
        !thread_start(&lock->renewer, "lock", keep_renewing, lock, error)) {
        close(fd);
        return false;
    }
    return true;
}

bool folder_lock_take(struct folder_lock *lock, const char *folder, uint64_t token,
                      uint64_t timeout_ms, struct error *error)
{
    if (!lock->renewer.started) {
        TRY(acquire(lock, folder, token, timeout_ms, error));
    }
    struct watch watch;
    watch_begin(&watch, WATCH_WRITE, lock->owner_path);
    monitor_enter(&lock->monitor);
    lock->token = token;
    bool ok = write_owner(lock->owner_path, (struct owner){token, 0}, true);
    monitor_leave(&lock->monitor);
    watch_end(&watch);
    if (!ok) {
        return FAIL(error, STATUS_FAILED, "%s: %s", lock->owner_path, strerror(errno));
    }
    return true;
}

void folder_lock_release(struct folder_lock *lock)
{
    if (!lock->renewer.started) {
        return;
    }
    struct watch watch;
    watch_begin(&watch, WATCH_WRITE, lock->owner_path);
    monitor_enter(&lock->monitor);
    lock->releasing = true;
    monitor_notify_and_leave(&lock->monitor);
    thread_join(&lock->renewer);
    close(lock->fd);
    watch_end(&watch);
}

bool folder_lock_has_token(const char *folder, uint64_t token)
{
    return read_owner(folder).token == token && token != 0;
}
