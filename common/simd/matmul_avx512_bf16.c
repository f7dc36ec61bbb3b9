#include "common/simd/avx512_vector.h"

#define UNIT_VALUES 2

enum {
    PANEL_VECTORS_MAX = 4,
    BLOCK_UNITS = 512
};

static inline vector pair_along(vector first, vector next)
{
    return (vector)_mm512_cvtne2ps_pbh(next, first);
}

static inline vector pair_across(vector first, vector next)
{
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i interleave = _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x10001)),
                                          _mm512_set1_epi32(LANES << 16));
    return (vector)_mm512_permutexvar_epi16(interleave, (__m512i)pair_along(first, next));
}

static inline vector multiply_add(vector a, vector b, vector sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

#include "common/simd/matmul.inc"

void matmul_avx512_bf16(const struct product *product, float *scratch)
{
    multiply(product, scratch);
}
