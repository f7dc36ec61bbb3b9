/* Between protobuf-c's structs and gRPC's buffers, with no allocation outside gRPC. */
#include <assert.h>
#include <string.h>

#include "common/rpc/internal.h"

/* Room for the structs of a message, beyond its values. It bounds what a message made of countless
 * tiny fields can take. */
enum {
    POOL_SPARE_BYTES = 1 << 20,
    POOL_ALIGNMENT = 16,
    BULK_HEADER_BYTES = 4 /* a tag, and a length that is padded to three bytes */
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

void rpc_read(struct rpc_reader *reader, void *to, size_t length)
{
    assert(length <= reader->left);
    reader->left -= length;
    for (size_t done = 0, taken; done < length; done += taken) {
        if (reader->left_in_buffer == 0) {
            const grpc_slice *slice = reader->next_buffer;
            reader->at = GRPC_SLICE_START_PTR(*slice);
            reader->left_in_buffer = GRPC_SLICE_LENGTH(*slice);
            reader->next_buffer = slice + 1;
        }
        taken = MIN(length - done, reader->left_in_buffer);
        if (to) {
            array_copy(to, done, reader->at, taken, 1);
        }
        reader->at += taken;
        reader->left_in_buffer -= taken;
    }
}

static bool read_varint(struct rpc_reader *reader, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && reader->left > 0; shift += 7) {
        uint8_t byte = 0;
        rpc_read(reader, &byte, 1);
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

/* Moves past a field's tag and any length, and sets *length to the bytes that are left of it. */
static bool read_field_header(struct rpc_reader *reader, uint64_t *tag, uint64_t *length)
{
    TRY(read_varint(reader, tag));
    switch (*tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        TRY(read_varint(reader, length));
        *length = 0;
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        *length = sizeof(uint64_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        *length = sizeof(uint32_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        TRY(read_varint(reader, length));
        break;
    default:
        return false;
    }
    return *length <= reader->left;
}

/* Notes where the bulk fields lie, and copies the others to `bytes`. From a malformed field on, it
 * leaves all to protobuf-c to refuse. */
static bool split_fields(struct decoder *decoder, uint16_t bulk_fields,
                         const grpc_slice_buffer *slices, struct error *error)
{
    struct chars *bytes = &decoder->bytes;
    bytes->count = 0;
    memset(decoder->bulk, 0, sizeof decoder->bulk);
    TRY(ARRAY_RESERVE(bytes, slices->length, error));
    struct rpc_reader reader = {.left = slices->length, .next_buffer = slices->slices};
    while (reader.left > 0) {
        struct rpc_reader body = reader;
        uint64_t tag;
        uint64_t length;
        bool is_whole = bulk_fields && read_field_header(&body, &tag, &length);
        size_t field_bytes = is_whole ? reader.left - body.left + length : reader.left;
        if (is_whole && (tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
            tag >> 3 < RPC_FIELD_NUMBERS && (bulk_fields >> (tag >> 3) & 1)) {
            body.left = length;
            decoder->bulk[tag >> 3] = body;
            rpc_read(&reader, NULL, field_bytes);
        } else {
            rpc_read(&reader, bytes->items + bytes->count, field_bytes);
            bytes->count += field_bytes;
        }
    }
    return true;
}

const void *decoder_unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                           uint16_t bulk_fields, const grpc_byte_buffer *buffer,
                           struct error *error)
{
    decoder->pool.count = 0;
    decoder->exhausted = false;
    /* gRPC has decompressed it. */
    if (!split_fields(decoder, bulk_fields, &buffer->data.raw.slice_buffer, error) ||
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

/* The bulk fields come first, where their alignment is known. */
bool message_pack(grpc_slice *packed, const void *message, const struct rpc_bulk *given,
                  struct error *error)
{
    _Static_assert(RPC_PIECE_BYTES < 1 << 21, "three bytes hold a length");
    struct rpc_bulk bulk = given ? *given : (struct rpc_bulk){0};
    size_t total = protobuf_c_message_get_packed_size(message);
    for (size_t i = 0; i < RPC_BULK_FIELDS_MAX; i++) {
        total += bulk.fields[i].length ? BULK_HEADER_BYTES + bulk.fields[i].length : 0;
    }
    /* A small slice would otherwise hold its bytes itself, unaligned. */
    *packed = grpc_slice_malloc_large(total);
    uint8_t *at = GRPC_SLICE_START_PTR(*packed);
    for (size_t i = 0; i < RPC_BULK_FIELDS_MAX; i++) {
        struct rpc_bulk_field *field = &bulk.fields[i];
        assert(field->number < RPC_FIELD_NUMBERS && field->length <= RPC_PIECE_BYTES);
        if (field->length > 0) {
            *at++ = (uint8_t)(field->number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
            *at++ = (uint8_t)(field->length | 0x80);
            *at++ = (uint8_t)(field->length >> 7 | 0x80);
            *at++ = (uint8_t)(field->length >> 14);
        }
        field->bytes = at;
        at += field->length;
    }
    protobuf_c_message_pack(message, at);
    if (bulk.fill && !bulk.fill(bulk.context, bulk.fields, error)) {
        grpc_slice_unref(*packed);
        return false;
    }
    return true;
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
