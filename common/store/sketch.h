/* Counts how often each key of a partition has been seen, roughly and in fixed memory: a count-min
 * sketch with a key's three counters in one cache line. Every so often all counts are halved, so an
 * endless stream of new keys cannot fill it. The counts depend only on the keys and their order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sketch {
    uint8_t *counters;  /* NULL until it is first used */
    uint32_t sightings; /* since the last halving */
};

/* `bytes` is a power of two, at least 64. */
static inline uint8_t *sketch_line(const struct sketch *sketch, size_t bytes, uint64_t key)
{
    return sketch->counters + (key >> 18 << 6 & (bytes - 1));
}

/* Counts the key once more, and returns its count, which stops at 255. */
unsigned sketch_count(struct sketch *sketch, size_t bytes, uint64_t key);
