/* Matrix products, from OpenBLAS. */
#pragma once

#include "common/simd/matmul.h"

/* Loads OpenBLAS for one thread a call. With `pinned`, it uses the kernels that match the vector
 * level in use, unless OPENBLAS_CORETYPE names others. Call it before starting the `threads` that
 * will multiply. Only the first call counts. */
bool blas_load(bool pinned, size_t threads, struct error *error);

/* OpenBLAS's name for the kernels that it chose. */
const char *blas_kernels(void);

/* product = a * b, each as given or transposed. Any thread may call it. */
void blas_multiply(struct matrix product, struct matrix a, enum orientation a_orientation,
                   struct matrix b, enum orientation b_orientation);
