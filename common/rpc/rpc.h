/* gRPC's C core and protobuf-c behind a small interface. Every method is a two-way stream of
 * messages. client.h and server.h are its two ends, and show no gRPC type. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/rpc/credentials.h"

enum {
    RPC_MESSAGE_BYTES_MAX = 4 << 20,
    RPC_PIECE_BYTES = 512 << 10, /* larger messages fall out of the cache, and cost more a byte */
    RPC_SMALL_PIECE_BYTES = 64 << 10,
};

/* Bulk fields hold the values that make up most of the traffic. They bypass protobuf-c, which would
 * copy them: a sender writes them straight into the outgoing message, and a receiver reads them
 * from gRPC's buffers. On the wire they are ordinary top-level fields, numbered below 16. */
enum {
    RPC_FIELD_NUMBERS = 16,
    RPC_BULK_FIELDS_MAX = 2 /* in one message */
};

struct rpc_bulk {
    struct rpc_bulk_field {
        uint32_t number;
        size_t length; /* in bytes, at most a piece; with 0 it is left out */
        void *bytes;   /* is set for `fill`; it is aligned if the lengths are */
    } fields[RPC_BULK_FIELDS_MAX];
    bool (*fill)(void *context, const struct rpc_bulk_field *fields, struct error *error);
    void *context;
};

/* Reads a run of bytes that may lie in several buffers. */
struct rpc_reader {
    size_t left;
    const uint8_t *at;
    size_t left_in_buffer;
    const void *next_buffer;
};

static inline struct rpc_reader rpc_reader_of(const void *bytes, size_t length)
{
    return (struct rpc_reader){length, bytes, length, NULL};
}

/* Takes at most `left` bytes. With `to` NULL it skips them. */
void rpc_read(struct rpc_reader *reader, void *to, size_t length);

struct rpc_method {
    const char *path;
    const ProtobufCMessageDescriptor *request; /* NULL if the service unpacks it itself */
    const ProtobufCMessageDescriptor *reply;
    /* A bit for each bulk field's number. The structs that are received lack them. */
    uint16_t request_bulk;
    uint16_t reply_bulk;
};

/* Those of RPC_EXCHANGE. */
enum {
    REQUEST_VALUES = 12,
    REPLY_DENSE = 2,
    REPLY_ROWS = 3,
    REPLY_DENSE_BF16 = 7,
    REPLY_ROWS_BF16 = 8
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
