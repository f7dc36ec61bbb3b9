/* The kernels for AVX-512. Only files named after it are built with its instructions. */
#include "common/simd/avx512_vector.h"
#include "common/simd/simd.h"

static inline unsigned matching_slots(struct probe probe)
{
    __m512i tags = _mm512_loadu_si512(probe.bucket) & _mm512_set1_epi32((int)probe.tag_mask);
    return _mm512_cmpeq_epi32_mask(tags, _mm512_set1_epi32((int)probe.tag));
}

#include "common/simd/vector_kernels.inc"

const struct simd SIMD_AVX512 = {.name = "avx512", KERNEL_LIST};
