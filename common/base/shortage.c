#include "common/base/shortage.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS_WANTED = 1 << 20,
    BYTES_PER_ARENA = 1 << 30,
    ARENAS_MAX = 256,
    DESCRIPTORS_NEEDED = 2, /* a socket, and one to wake the thread that waits on it */
    BYTES_NEEDED = 9 << 20  /* a thread's usual stack, and a little more */
};

static rlim_t limit_of(int resource)
{
    struct rlimit limit;
    return getrlimit((__rlimit_resource_t)resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

void shortage_make_room(void)
{
    /* Each stream is a connection, and the usual soft limit is 1,024. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, DESCRIPTORS_WANTED));
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    /* malloc() would set aside 64 MiB for each thread, and leave none for the next one's stack. */
    rlim_t bytes = limit_of(RLIMIT_AS);
    if (bytes / BYTES_PER_ARENA < ARENAS_MAX) {
        mallopt(M_ARENA_MAX, (int)(bytes / BYTES_PER_ARENA) + 1);
    }
}

struct shortage_probe shortage_probe_open(void)
{
    bool is_limited = limit_of(RLIMIT_AS) != RLIM_INFINITY;
    return (struct shortage_probe){is_limited ? open("/proc/self/statm", O_RDONLY | O_CLOEXEC)
                                              : -1};
}

/* The highest are the last to be used, so this seldom looks far. */
static bool has_descriptors(rlim_t limit)
{
    int unused = 0;
    for (int fd = limit < INT_MAX ? (int)limit : INT_MAX;
         unused < DESCRIPTORS_NEEDED && fd-- > 0;) {
        unused += fcntl(fd, F_GETFD) < 0;
    }
    return unused == DESCRIPTORS_NEEDED;
}

static uint64_t mapped_bytes(int statm_fd)
{
    char text[32] = "";
    return pread(statm_fd, text, sizeof text - 1, 0) > 0
               ? strtoull(text, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE)
               : 0;
}

bool shortage_check(struct shortage_probe probe, struct error *error)
{
    rlim_t descriptors = limit_of(RLIMIT_NOFILE);
    if (!has_descriptors(descriptors)) {
        return FAIL(error, STATUS_FAILED,
                    "out of file descriptors: the limit is %ju; raise ulimit -n",
                    (uintmax_t)descriptors);
    }
    rlim_t bytes = limit_of(RLIMIT_AS);
    if (probe.statm_fd >= 0 && mapped_bytes(probe.statm_fd) + BYTES_NEEDED > bytes) {
        return FAIL(error, STATUS_FAILED,
                    "out of memory: the address space is limited to %ju MiB; raise ulimit -v",
                    (uintmax_t)bytes >> 20);
    }
    return true;
}
