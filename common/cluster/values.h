/* A run of values in a message, as floats or as bfloat16. */
#pragma once

#include "common/base/array.h"
#include "common/rpc/rpc.h"
#include "common/simd/simd.h"

struct values {
    struct rpc_reader bytes;
    bool bf16;
};

static inline size_t value_bytes(bool bf16)
{
    return bf16 ? sizeof(uint16_t) : sizeof(float);
}

static inline size_t values_left(const struct values *values)
{
    return values->bytes.left / value_bytes(values->bf16);
}

/* Takes the next ones. */
static inline void values_read(struct values *from, float *to, size_t count)
{
    uint16_t halves[2048];
    if (!from->bf16) {
        rpc_read(&from->bytes, to, count * sizeof *to);
        return;
    }
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = MIN(count - done, COUNT_OF(halves));
        rpc_read(&from->bytes, halves, taken * sizeof *halves);
        simd->widen(to + done, halves, taken);
    }
}

/* Returns the end of what it has written. */
static inline void *values_write(void *to, bool bf16, const float *from, size_t count)
{
    if (bf16) {
        simd->narrow(to, from, count);
    } else {
        array_copy(to, 0, from, count, sizeof *from);
    }
    return (char *)to + count * value_bytes(bf16);
}
