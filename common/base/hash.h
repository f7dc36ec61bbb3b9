/* Hashing. Keys and initial values are made of these functions, so their results never change. */
#pragma once

#include <stdint.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static inline uint64_t hash_bytes(const void *bytes, size_t length, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, length, seed);
}

static inline uint64_t hash_string(const char *string, uint64_t seed)
{
    return hash_bytes(string, strlen(string), seed);
}

/* SplitMix64's finaliser: a one-to-one scramble of 64 bits. */
static inline uint64_t hash_mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t hash_unmix(uint64_t bits)
{
    bits = (bits ^ bits >> 31 ^ bits >> 62) * 0x319642b2d24d8ec3;
    bits = (bits ^ bits >> 27 ^ bits >> 54) * 0x96de1b173f119089;
    return bits ^ bits >> 30 ^ bits >> 60;
}
