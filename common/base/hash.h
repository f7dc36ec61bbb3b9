/* Hashing. Keys and initial values are made of these functions, so their results never change. */
#pragma once

#include "common/base/mix.h"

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
