/* What the client and the server share. Only common/rpc includes this, and so gRPC's headers. */
#pragma once

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "common/base/array.h"
#include "common/rpc/rpc.h"

/* A frozen or unreachable peer's connection is dropped after about the sum of these. */
enum {
    KEEPALIVE_TIME_MS = 10000,
    KEEPALIVE_TIMEOUT_MS = 20000
};

#define AUTHORIZATION "authorization"

grpc_arg integer_argument(const char *key, int value);
grpc_status_code status_to_grpc(enum status status);
enum status status_from_grpc(grpc_status_code code);

/* Unpacks messages into memory that it reuses. A zeroed one is ready. */
struct decoder {
    struct chars bytes;
    struct chars pool;
    bool exhausted;
    struct rpc_reader bulk[RPC_FIELD_NUMBERS]; /* by number; they point into the buffer */
};

/* The message is valid until the next call. */
const void *decoder_unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                           uint16_t bulk_fields, const grpc_byte_buffer *buffer,
                           struct error *error);
void decoder_close(struct decoder *decoder);

/* Packed messages on their way out; gRPC takes one at a time. A zeroed one is empty. */
struct outbox {
    struct ARRAY_OF(grpc_slice) queue;
    size_t next;
    grpc_byte_buffer *in_flight;
};

/* `bulk` may be NULL. */
bool message_pack(grpc_slice *packed, const void *message, const struct rpc_bulk *bulk,
                  struct error *error);

/* Takes over `packed`, also on failure. */
bool outbox_add(struct outbox *outbox, grpc_slice packed, struct error *error);

/* Fills in the operation that sends the next message. False if one is in flight, or none waits. */
bool outbox_take(struct outbox *outbox, grpc_op *op);
void outbox_sent(struct outbox *outbox);
bool outbox_is_empty(const struct outbox *outbox);

/* Drops the waiting messages. */
void outbox_discard(struct outbox *outbox);
void outbox_close(struct outbox *outbox);
