#include "common/simd/avx2_vector.h"

#define UNIT_VALUES 1

enum {
    PANEL_VECTORS_MAX = 2,
    BLOCK_UNITS = 256
};

static inline vector multiply_add(vector a, vector b, vector sum)
{
    return _mm256_fmadd_ps(a, b, sum);
}

#include "common/simd/matmul.inc"

void matmul_avx2(const struct product *product, float *scratch)
{
    multiply(product, scratch);
}
