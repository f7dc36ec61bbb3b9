#include "common/rpc/rpc.h"

#include <dlfcn.h>
#include <grpc/support/log.h>
#include <malloc.h>
#include <string.h>

#include "common/rpc/internal.h"
#include "proto/health.pb-c.h"
#include "proto/sounder.pb-c.h"

const struct rpc_method RPC_EXCHANGE = {"/sounder.Parameters/Exchange",
                                        &sounder__request__descriptor, &sounder__reply__descriptor,
                                        .request_bulk = 1 << REQUEST_VALUES,
                                        .reply_bulk = 1 << REPLY_DENSE | 1 << REPLY_ROWS |
                                                      1 << REPLY_DENSE_BF16 | 1 << REPLY_ROWS_BF16};
const struct rpc_method RPC_HEARTBEAT = {"/sounder.Coordinator/Attend", &sounder__beat__descriptor,
                                         .reply = &sounder__view__descriptor};
const struct rpc_method RPC_EVALUATION = {"/sounder.Board/Visit", &sounder__errand__descriptor,
                                          .reply = &sounder__note__descriptor};
const struct rpc_method RPC_STATUS = {"/sounder.Coordinator/Describe",
                                      &sounder__inquiry__descriptor,
                                      .reply = &sounder__status__descriptor};
const struct rpc_method RPC_HEALTH = {
    "/grpc.health.v1.Health/Check", &grpc__health__v1__health_check_request__descriptor,
    .reply = &grpc__health__v1__health_check_response__descriptor};

enum {
    POLLED_PEERS_MAX = 64
};

/* Debian 12 builds Abseil with its debugging on, so each of gRPC's locks updates a graph of all
 * locks under a global one. The switch for that has only a C++ name. */
static void stop_lock_tracking(void)
{
    void *symbol = dlsym(RTLD_DEFAULT,
                         "_ZN4absl7debian329SetMutexDeadlockDetectionModeENS0_15OnDeadlockCycleE");
    void (*set_mode)(int mode);
    memcpy(&set_mode, &symbol, sizeof symbol);
    if (set_mode) {
        set_mode(0); /* OnDeadlockCycle::kIgnore */
    }
}

static void start_grpc(size_t peers)
{
    /* Failures reach users as our own messages; names resolve as they do for other programs. */
    setenv("GRPC_VERBOSITY", "NONE", 0);
    setenv("GRPC_DNS_RESOLVER", "native", 0);
    /* With epoll, one thread reads for all and wakes the one that a message is for. With poll, each
     * reads its own sockets, which halves the context switches but costs more for each socket. */
    if (peers <= POLLED_PEERS_MAX) {
        setenv("GRPC_POLL_STRATEGY", "poll", 0);
    }
    stop_lock_tracking();
    grpc_init();
}

void rpc_init(size_t peers)
{
    /* gRPC allocates each message anew. Keeping that memory saves its page faults. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    start_grpc(peers);
}

void rpc_init_in_little_memory(size_t peers)
{
    /* With a heap for each thread, every heap would keep the most messages that it has ever held.
     */
    mallopt(M_ARENA_MAX, 1);
    /* Large buffers stay out of the heap, where their unused ends would take up resident pages. */
    mallopt(M_MMAP_THRESHOLD, 4 * RPC_SMALL_PIECE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    start_grpc(peers);
}

void rpc_init_as_guest(void)
{
#if !__has_include(<grpc/credentials.h>)
    if (!getenv("GRPC_VERBOSITY")) {
        gpr_set_log_verbosity((gpr_log_severity)(GPR_LOG_SEVERITY_ERROR + 1));
    }
#endif
    stop_lock_tracking();
    grpc_init();
}

void rpc_close(void)
{
    grpc_shutdown_blocking();
    /* A process that starts over would otherwise keep the buffers of every earlier run. */
    malloc_trim(0);
}

grpc_arg integer_argument(const char *key, int value)
{
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = (char *)key, .value.integer = value};
}

static const grpc_status_code CODES[] = {
    [STATUS_OK] = GRPC_STATUS_OK,
    [STATUS_INVALID] = GRPC_STATUS_INVALID_ARGUMENT,
    [STATUS_TOO_LARGE] = GRPC_STATUS_RESOURCE_EXHAUSTED,
    [STATUS_REFUSED] = GRPC_STATUS_FAILED_PRECONDITION,
    [STATUS_UNAVAILABLE] = GRPC_STATUS_UNAVAILABLE,
    [STATUS_FAILED] = GRPC_STATUS_ABORTED,
    [STATUS_DENIED] = GRPC_STATUS_UNAUTHENTICATED,
    [STATUS_NO_METHOD] = GRPC_STATUS_UNIMPLEMENTED,
    [STATUS_NO_SERVICE] = GRPC_STATUS_NOT_FOUND,
};

grpc_status_code status_to_grpc(enum status status)
{
    return CODES[status];
}

enum status status_from_grpc(grpc_status_code code)
{

    for (size_t status = STATUS_INVALID; status < COUNT_OF(CODES); status++) {
        if (CODES[status] == code) {
            return (enum status)status;
        }
    }
    /* The rest are the ways in which gRPC itself reports a broken stream. */
    return STATUS_UNAVAILABLE;
}
