/* The operations on AVX2 vectors that vector_kernels.inc and matmul.inc are written in. */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stddef.h>

typedef __m256 vector;
enum {
    LANES = 8
};

static inline __m256i first_lanes(size_t count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline vector load(const float *from, size_t left)
{
    if (left >= LANES) {
        return _mm256_loadu_ps(from);
    }
    return left == 1 ? _mm256_zextps128_ps256(_mm_load_ss(from))
                     : _mm256_maskload_ps(from, first_lanes(left));
}

/* On AMD's processors a masked store takes dozens of cycles, so a part goes out in halves. */
static inline __attribute__((always_inline)) void store(float *to, size_t left, vector v)
{
    if (left >= LANES) {
        _mm256_storeu_ps(to, v);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(v);
    if (left & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (left & 2) {
        _mm_storeu_si64(to + (left & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (left & 1) {
        _mm_store_ss(to + left - 1, rest);
    }
}

static inline vector splat(float x)
{
    return _mm256_set1_ps(x);
}

static inline vector root(vector v)
{
    return _mm256_sqrt_ps(v);
}

static inline vector magnitude(vector v)
{
    return _mm256_andnot_ps(splat(-0.0F), v);
}

static inline vector larger(vector a, vector b)
{
    return _mm256_max_ps(a, b);
}

static inline vector keep_if_less(vector v, vector a, vector b)
{
    return _mm256_and_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), v);
}

static inline vector drop_if_less(vector v, vector a, vector b)
{
    return _mm256_andnot_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), v);
}

static inline bool any_nan(vector v)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q)) != 0;
}

static inline float sum_of_lanes(vector v)
{
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}

/* Two perfect shuffles transpose each square of 4 by 4, and then two of the squares trade places.
 */
static inline __attribute__((always_inline)) void transpose(vector rows[LANES])
{
    vector squares[LANES];
#pragma GCC unroll 2
    for (size_t top = 0; top < LANES; top += 4) {
        vector even_low = _mm256_unpacklo_ps(rows[top], rows[top + 2]);
        vector even_high = _mm256_unpackhi_ps(rows[top], rows[top + 2]);
        vector odd_low = _mm256_unpacklo_ps(rows[top + 1], rows[top + 3]);
        vector odd_high = _mm256_unpackhi_ps(rows[top + 1], rows[top + 3]);
        squares[top] = _mm256_unpacklo_ps(even_low, odd_low);
        squares[top + 1] = _mm256_unpackhi_ps(even_low, odd_low);
        squares[top + 2] = _mm256_unpacklo_ps(even_high, odd_high);
        squares[top + 3] = _mm256_unpackhi_ps(even_high, odd_high);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(squares[i], squares[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(squares[i], squares[i + 4], 0x31);
    }
}
