/* SplitMix64. Its n-th number is a function of the seed and n, so any part of a sequence can be
 * made anywhere. Initial values and shuffles are made of it, so its results never change. */
#pragma once

#include <stdint.h>

#include "common/base/mix.h"

struct random {
    uint64_t seed;
    uint64_t drawn;
};

static inline ANYWHERE uint64_t random_at(uint64_t seed, uint64_t n)
{
    return hash_mix(seed + (n + 1) * 0x9e3779b97f4a7c15);
}

/* In [-1, 1). */
static inline float random_signed_unit_at(uint64_t seed, uint64_t n)
{
    return (float)(int32_t)(random_at(seed, n) >> 40) * 0x1p-23F - 1;
}

static inline uint64_t random_next(struct random *random)
{
    return random_at(random->seed, random->drawn++);
}

/* In [0, bound). */
static inline uint32_t random_below(struct random *random, uint32_t bound)
{
    return (uint32_t)((random_next(random) >> 32) * bound >> 32);
}

/* In [0, 1). */
static inline double random_unit(struct random *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

/* Fills `order` with a permutation of 0 .. count - 1. */
static inline void random_permutation(struct random *random, uint32_t *order, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = random_below(random, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

/* A number, never 0, that no other call in any process is likely to give. Not for seeded work. */
uint64_t random_identity(void);
