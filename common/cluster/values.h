/* A run of values in a message, which holds them in one of two fields: as floats or as bfloat16. */
#pragma once

#include "common/base/array.h"
#include "common/simd/simd.h"
#include "proto/sounder.pb-c.h"

struct halves ARRAY_OF(uint16_t);

struct values {
    const float *floats; /* NULL if they are `halves` */
    const uint16_t *halves;
    size_t count;
    bool malformed; /* both fields are set, or the bytes are odd */
};

#define VALUES_OF(message, field) \
    values_of((message)->field, (message)->n_##field, (message)->field##_bf16)

static inline struct values values_of(const float *floats, size_t count, ProtobufCBinaryData bytes)
{
    if (bytes.len == 0) {
        return (struct values){.floats = floats, .count = count};
    }
    return (struct values){.halves = (const void *)bytes.data,
                           .count = bytes.len / sizeof(uint16_t),
                           .malformed = count > 0 || bytes.len % 2};
}

static inline void values_read(float *to, struct values from, size_t first, size_t count)
{
    if (from.halves) {
        simd->widen(to, from.halves + first, count);
    } else if (count > 0) {
        array_copy(to, 0, from.floats + first, count, sizeof(float));
    }
}

/* Adds the floats to `halves`, which has room for them, and returns them as a field. */
static inline ProtobufCBinaryData values_narrow(struct halves *halves, const float *floats,
                                                size_t count)
{
    uint16_t *to = halves->items + halves->count;
    simd->narrow(to, floats, count);
    halves->count += count;
    return (ProtobufCBinaryData){count * sizeof *to, (uint8_t *)to};
}
