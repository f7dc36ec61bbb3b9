/* gRPC stops listening for good, and silently, once accept4() has failed for want of a descriptor
 * or of memory. It takes no TLS connection that we have accepted ourselves. So a server has an
 * accept4() of its own, which the dynamic linker gives to gRPC in place of the C library's.
 *
 * It also keeps the last descriptors from connections, so that the job can go on saving. */
#include "common/daemon/accept.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"

enum {
    KEPT_DESCRIPTORS = 32,
    RETRY_MS = 20, /* the caller polls again at once */
    WARNING_MS = 10000
};

static int connections_max; /* or 0 */
static atomic_int exempt_listener = -1;

void accept_limit_connections(int count)
{
    struct rlimit limit;
    bool is_tight = getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur / 2 < (rlim_t)count;
    connections_max = is_tight ? (int)(limit.rlim_cur / 2) : count;
}

void accept_exempt_listener(int fd)
{
    exempt_listener = fd;
}

static bool warning_is_due(void)
{
    static atomic_uint_fast64_t next_ms;
    uint_fast64_t due_ms = next_ms;
    uint64_t now_ms = clock_ms();
    return now_ms >= due_ms &&
           atomic_compare_exchange_strong(&next_ms, &due_ms, now_ms + WARNING_MS);
}

/* A new descriptor is the lowest that is free, so a high one means that few are left. */
static bool is_affordable(int listener, int fd)
{
    if (connections_max && listener != exempt_listener &&
        fd >= connections_max + KEPT_DESCRIPTORS) {
        if (warning_is_due()) {
            log_warning("refusing connections, since about %d are open", connections_max);
        }
        return false;
    }
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd + KEPT_DESCRIPTORS < limit.rlim_cur) {
        return true;
    }
    if (warning_is_due()) {
        log_warning("refusing connections, since nearly all %ju file descriptors are in use; "
                    "raise ulimit -n",
                    (uintmax_t)limit.rlim_cur);
    }
    return false;
}

/* These say that nobody is waiting, or that the listener has been shut down. */
static bool is_usual(int cause)
{
    return cause == EAGAIN || cause == EINTR || cause == EINVAL || cause == EBADF;
}

__attribute__((visibility("default"))) int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len,
                                                   int flags)
{
    int connection = accept(fd, addr, addr_len);
    if (connection >= 0 && is_affordable(fd, connection)) {
        fcntl(connection, F_SETFD, flags & SOCK_CLOEXEC ? FD_CLOEXEC : 0);
        fcntl(connection, F_SETFL, flags & SOCK_NONBLOCK ? O_NONBLOCK : 0);
        return connection;
    }
    if (connection >= 0) {
        close(connection);
        errno = EINTR; /* so that the caller goes on to the next */
    } else if (!is_usual(errno)) {
        int cause = errno;
        if (warning_is_due()) {
            log_warning("cannot accept a connection: %s", strerror(cause));
        }
        poll(NULL, 0, RETRY_MS);
        errno = EAGAIN;
    }
    return -1;
}
