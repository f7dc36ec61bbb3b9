#include "common/simd/avx512_vector.h"

#define UNIT_VALUES 1

enum {
    PANEL_VECTORS_MAX = 4,
    BLOCK_UNITS = 512
};

static inline vector multiply_add(vector a, vector b, vector sum)
{
    return _mm512_fmadd_ps(a, b, sum);
}

#include "common/simd/matmul.inc"

void matmul_avx512_fp32(const struct product *product, float *scratch)
{
    multiply(product, scratch);
}
