/* The vector parser of Criteo's lines. It needs AVX2. */
#pragma once

#include "common/base/text.h"

enum {
    CRITEO_NUMBERS = 13,
    CRITEO_CATEGORIES = 26,
    CRITEO_CATEGORY_BYTES = 8,
};

struct criteo_tables {
    uint64_t seeds[CRITEO_CATEGORIES];
    uint64_t flips[CRITEO_CATEGORIES]; /* criteo_flip() of each seed */
    uint64_t empty_keys[CRITEO_CATEGORIES];
};

/* What XXH3 makes of its seed, and XORs with an input of 4 to 8 bytes. */
static inline uint64_t criteo_flip(uint64_t seed)
{
    return 0xc73ab174c5ecd5a2 - (seed ^ (uint64_t)__builtin_bswap32((uint32_t)seed) << 32);
}

/* Reads the cells that follow the first tab, if each number is whole and of at most 8 bytes, and
 * each category is of 8 plain bytes or none. Otherwise it fails, and may have written anything.
 * A number is given as its magnitude, with the sign in the top bit. */
bool criteo_parse_avx2(const struct criteo_tables *tables, struct span line, uint64_t *numbers,
                       uint64_t *keys);
