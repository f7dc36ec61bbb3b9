/* Finds runs of plain text: ASCII from '-' up, without backslashes. It uses SSE2, which every
 * x86-64 has, so that it can be inlined. */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif
#include <sys/param.h>

#include "common/base/text.h"

struct plain_text {
    struct span text;
    bool has_point;
};

static inline bool is_plain_byte(char byte, char separator)
{
    return (signed char)byte >= '-' && byte != '\\' && byte != separator;
}

/* The plain bytes of a line from `at` on, up to any separator. */
static inline struct plain_text plain_run(struct span line, size_t at, char separator)
{
    size_t end = at;
    bool has_point = false;
#ifdef __SSE2__
    enum {
        BLOCK_BYTES = sizeof(__m128i)
    };
    while (line.length >= BLOCK_BYTES) {
        size_t from = MIN(end, line.length - BLOCK_BYTES);
        __m128i bytes = _mm_loadu_si128((const void *)(line.bytes + from));
        __m128i others = _mm_cmplt_epi8(bytes, _mm_set1_epi8('-')) |
                         _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')) |
                         _mm_cmpeq_epi8(bytes, _mm_set1_epi8(separator));
        unsigned stops = ((unsigned)_mm_movemask_epi8(others) | 1U << BLOCK_BYTES) >> (end - from);
        unsigned points = (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('.')));
        has_point |= (points >> (end - from) & (stops - 1) & ~stops) != 0;
        size_t length = (unsigned)__builtin_ctz(stops);
        end += length;
        if (length < BLOCK_BYTES) {
            return (struct plain_text){{line.bytes + at, end - at}, has_point};
        }
    }
#endif
    for (; end < line.length && is_plain_byte(line.bytes[end], separator); end++) {
        has_point |= line.bytes[end] == '.';
    }
    return (struct plain_text){{line.bytes + at, end - at}, has_point};
}
