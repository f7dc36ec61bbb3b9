/* Kernels as functions of one index. Each thread writes only its own outputs and adds in a fixed
 * order, with no atomics, so a GPU gives the same bits every time. */
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#define restrict __restrict__
extern "C" {
#include "common/base/random.h"
#include "common/model/backend/cuda/context.h"
#include "common/model/backend/logistic.h"
#include "common/simd/bf16.h"
}

template <class Body> __global__ void for_each_index(size_t count, Body body)
{
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        body(i);
    }
}

/* Queues body(i) for every i below `count`. A short launch has small blocks, to reach more of the
 * GPU. */
template <class Body> void each(backend_context *gpu, size_t count, Body body)
{
    unsigned threads = count < 16384 ? 32 : 256;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((unsigned)((count + threads - 1) / threads));
    config.blockDim = dim3(threads);
    config.stream = gpu->compute;
    if (!gpu->failed && count > 0) {
        context_check(gpu, cudaLaunchKernelEx(&config, for_each_index<Body>, count, body),
                      "a kernel's launch");
    }
}

template <class Body> struct cell_of {
    size_t columns;
    Body body;

    __device__ void operator()(size_t i) const
    {
        body(i / columns, i % columns);
    }
};

/* Likewise body(row, column). */
template <class Body> void each(backend_context *gpu, size_t rows, size_t columns, Body body)
{
    each(gpu, rows * columns, cell_of<Body>{columns, body});
}

__device__ inline float &at(struct matrix matrix, size_t row, size_t column)
{
    return matrix.values[row * matrix.stride + column];
}
