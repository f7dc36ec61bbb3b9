#include "common/base/random.h"

#include "common/base/hash.h"

#include <stdatomic.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

uint64_t random_identity(void)
{
    /* The time, the process and a count stand in where the kernel has no random bytes to give. */
    static atomic_uint_fast64_t drawn;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t parts[] = {0, (uint64_t)now.tv_sec, (uint64_t)now.tv_nsec, (uint64_t)getpid(),
                        atomic_fetch_add(&drawn, 1)};
    ssize_t obtained = getrandom(parts, sizeof *parts, GRND_NONBLOCK);
    return hash_bytes(parts, sizeof parts, (uint64_t)obtained) | 1;
}
