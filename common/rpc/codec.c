/* Between protobuf-c's structs and gRPC's buffers, with no allocation outside gRPC. */
#include "common/rpc/internal.h"

/* Room for the structs of a message, beyond its values. It bounds what a message made of countless
 * tiny fields can take. */
enum {
    POOL_SPARE_BYTES = 1 << 20,
    POOL_ALIGNMENT = 16
};

static void *pool_allocate(void *context, size_t bytes)
{
    struct decoder *decoder = context;
    struct chars *pool = &decoder->pool;
    bytes = roundup(bytes, (size_t)POOL_ALIGNMENT);
    if (bytes > pool->capacity - pool->count) {
        decoder->exhausted = true;
        return NULL;
    }
    pool->count += bytes;
    return pool->items + pool->count - bytes;
}

static void pool_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static bool flatten(struct chars *bytes, grpc_byte_buffer *buffer, struct error *error)
{
    grpc_byte_buffer_reader reader;
    bytes->count = 0;
    TRY(ARRAY_RESERVE(bytes, grpc_byte_buffer_length(buffer), error));
    if (!grpc_byte_buffer_reader_init(&reader, buffer)) {
        return FAIL(error, STATUS_INVALID, "the message cannot be decompressed");
    }
    bool ok = true;
    for (grpc_slice *slice; ok && grpc_byte_buffer_reader_peek(&reader, &slice);) {
        ok = ARRAY_APPEND(bytes, GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice), error);
    }
    grpc_byte_buffer_reader_destroy(&reader);
    return ok;
}

const void *decoder_unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                           grpc_byte_buffer *buffer, struct error *error)
{
    decoder->pool.count = 0;
    decoder->exhausted = false;
    if (!flatten(&decoder->bytes, buffer, error) ||
        !ARRAY_RESERVE(&decoder->pool, decoder->bytes.count + POOL_SPARE_BYTES, error)) {
        return NULL;
    }
    ProtobufCAllocator allocator = {pool_allocate, pool_free, decoder};
    const void *message = protobuf_c_message_unpack(type, &allocator, decoder->bytes.count,
                                                    (const uint8_t *)decoder->bytes.items);
    if (!message && decoder->exhausted) {
        error_set(error, STATUS_TOO_LARGE, "the %s has too many fields", type->name);
    } else if (!message) {
        error_set(error, STATUS_INVALID, "the message is not a %s", type->name);
    }
    return message;
}

void decoder_close(struct decoder *decoder)
{
    free(decoder->bytes.items);
    free(decoder->pool.items);
}

grpc_slice message_pack(const void *message)
{
    grpc_slice packed = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(packed));
    return packed;
}

bool outbox_add(struct outbox *outbox, grpc_slice packed, struct error *error)
{
    if (!ARRAY_PUSH(&outbox->queue, packed, error)) {
        grpc_slice_unref(packed);
        return false;
    }
    return true;
}

bool outbox_take(struct outbox *outbox, grpc_op *op)
{
    if (outbox->in_flight || outbox->next == outbox->queue.count) {
        return false;
    }
    grpc_slice *packed = &outbox->queue.items[outbox->next++];
    outbox->in_flight = grpc_raw_byte_buffer_create(packed, 1);
    grpc_slice_unref(*packed);
    if (outbox->next == outbox->queue.count) {
        outbox_discard(outbox);
    }
    *op = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {outbox->in_flight}};
    return true;
}

void outbox_sent(struct outbox *outbox)
{
    grpc_byte_buffer_destroy(outbox->in_flight);
    outbox->in_flight = NULL;
}

bool outbox_is_empty(const struct outbox *outbox)
{
    return !outbox->in_flight && outbox->queue.count == 0;
}

void outbox_discard(struct outbox *outbox)
{
    while (outbox->next < outbox->queue.count) {
        grpc_slice_unref(outbox->queue.items[outbox->next++]);
    }
    outbox->next = 0;
    outbox->queue.count = 0;
}

void outbox_close(struct outbox *outbox)
{
    outbox_discard(outbox);
    free(outbox->queue.items);
}
