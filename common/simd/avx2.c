/* The kernels for AVX2. Only this file is built with -mavx2. */
#include "common/simd/simd.h"

#include <immintrin.h>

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
    return left >= LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(left));
}

static inline void store(float *to, size_t left, vector v)
{
    if (left >= LANES) {
        _mm256_storeu_ps(to, v);
    } else {
        _mm256_maskstore_ps(to, first_lanes(left), v);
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

static inline unsigned matching_slots(struct probe probe)
{
    unsigned matches = 0;
    for (size_t at = 0; at < BUCKET_SLOTS; at += LANES) {
        __m256i tags = _mm256_loadu_si256((const void *)(probe.bucket + at)) &
                       _mm256_set1_epi32((int)probe.tag_mask);
        __m256i equal = _mm256_cmpeq_epi32(tags, _mm256_set1_epi32((int)probe.tag));
        matches |= (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(equal)) << at;
    }
    return matches;
}

static inline bool any_nan(vector v)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q)) != 0;
}

#include "common/simd/vector_kernels.inc"

const struct simd SIMD_AVX2 = {.name = "avx2", KERNEL_LIST};
