/* The operations on AVX-512 vectors that vector_kernels.inc and matmul.inc are written in. */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stddef.h>

typedef __m512 vector;
enum {
    LANES = 16
};

static inline __mmask16 first_lanes(size_t count)
{
    return (__mmask16)((1U << count) - 1);
}

/* A masked access costs every cache line that the whole vector spans, and stalls on a neighbour's
 * store. So the commonest row widths, 1 and 8, move with plain narrow instructions. */
static inline vector load(const float *from, size_t left)
{
    if (left >= LANES) {
        return _mm512_loadu_ps(from);
    }
    if (left == 8) {
        return _mm512_zextps256_ps512(_mm256_loadu_ps(from));
    }
    return left == 1 ? _mm512_zextps128_ps512(_mm_load_ss(from))
                     : _mm512_maskz_loadu_ps(first_lanes(left), from);
}

static inline void store(float *to, size_t left, vector v)
{
    if (left >= LANES) {
        _mm512_storeu_ps(to, v);
    } else if (left == 8) {
        _mm256_storeu_ps(to, _mm512_castps512_ps256(v));
    } else if (left == 1) {
        _mm_store_ss(to, _mm512_castps512_ps128(v));
    } else {
        _mm512_mask_storeu_ps(to, first_lanes(left), v);
    }
}

static inline vector splat(float x)
{
    return _mm512_set1_ps(x);
}

static inline vector root(vector v)
{
    return _mm512_sqrt_ps(v);
}

static inline vector magnitude(vector v)
{
    return _mm512_abs_ps(v);
}

static inline vector larger(vector a, vector b)
{
    return _mm512_max_ps(a, b);
}

static inline vector keep_if_less(vector v, vector a, vector b)
{
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), v);
}

static inline vector drop_if_less(vector v, vector a, vector b)
{
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ), v);
}

static inline bool any_nan(vector v)
{
    return _mm512_cmp_ps_mask(v, v, _CMP_UNORD_Q) != 0;
}

static inline float sum_of_lanes(vector v)
{
    return _mm512_reduce_add_ps(v);
}

/* Four perfect shuffles of the rows move each value to its mirror place. */
static inline __attribute__((always_inline)) void transpose(vector rows[LANES])
{
    __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
#pragma GCC unroll 4
    for (size_t round = 0; round < 4; round++) {
        vector next[LANES];
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES / 2; i++) {
            next[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + LANES / 2]);
            next[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++) {
            rows[i] = next[i];
        }
    }
}
