/* Matrix products for AVX2 and AVX-512, with a layer's element-wise work fused in. Unlike simd.h's
 * kernels they use fused multiply-adds, so their bits are each level's own. Any thread may call. */
#pragma once

#include "common/simd/simd.h"

enum orientation {
    PLAIN,
    TRANSPOSED
};

/* c = a * b, each as given or transposed, and then whichever of the rest is set, in order. */
struct product {
    struct matrix c;
    struct matrix a;
    enum orientation a_orientation;
    struct matrix b;
    enum orientation b_orientation;
    const float *bias; /* is added to each row */
    bool relu;
    const float *gate; /* laid out like c, which becomes 0 wherever this is not above 0 */
};

enum {
    MATMUL_SCRATCH_VALUES = 5 << 16
};

/* `scratch` starts on a cache line. */
typedef void matmul_kernel(const struct product *product, float *scratch);

/* The kernel for the level in use, or NULL if it has none. The bf16 one rounds a and b to bfloat16,
 * and adds up in fp32. */
matmul_kernel *matmul_find(bool bf16);

#ifdef __x86_64__
matmul_kernel matmul_avx2;
matmul_kernel matmul_avx512_fp32;
matmul_kernel matmul_avx512_bf16;
#endif
