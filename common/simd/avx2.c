/* The kernels for AVX2. Only files named after it are built with its instructions. */
#include "common/simd/avx2_vector.h"
#include "common/simd/simd.h"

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

#include "common/simd/vector_kernels.inc"

const struct simd SIMD_AVX2 = {.name = "avx2", KERNEL_LIST};
