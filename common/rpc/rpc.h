/* gRPC's C core and protobuf-c behind a small interface. Every method is a two-way stream of
 * messages. client.h and server.h are its two ends, and show no gRPC type. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/error.h"
#include "common/rpc/credentials.h"

enum {
    RPC_MESSAGE_BYTES_MAX = 4 << 20,
    RPC_PIECE_BYTES = 512 << 10, /* larger messages fall out of the cache, and cost more a byte */
    RPC_SMALL_PIECE_BYTES = 64 << 10,
};

struct rpc_method {
    const char *path;
    const ProtobufCMessageDescriptor *request;
    const ProtobufCMessageDescriptor *reply;
};

extern const struct rpc_method RPC_EXCHANGE;
extern const struct rpc_method RPC_HEARTBEAT;
extern const struct rpc_method RPC_EVALUATION;
extern const struct rpc_method RPC_STATUS;
extern const struct rpc_method RPC_HEALTH;

/* Call these before the first thread starts, and after every client and server is destroyed.
 * `peers` is about how many connections one thread will wait on. */
void rpc_init(size_t peers);
void rpc_close(void);

/* In place of rpc_init(), for a process under a memory limit, whose pieces are small. */
void rpc_init_in_little_memory(size_t peers);

/* For a library, which leaves the process's environment and allocator alone. It is never undone. */
void rpc_init_as_guest(void);
