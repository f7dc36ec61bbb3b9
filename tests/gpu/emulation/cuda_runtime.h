/* The launch grid, as loops. */
#pragma once

#include <functional>

#include "cuda_runtime_api.h"

#define __global__
#define __device__

struct dim3 {
    unsigned x;
    dim3(unsigned count = 1) : x(count)
    {
    }
};

inline dim3 blockIdx, blockDim, threadIdx;

struct cudaLaunchConfig_t {
    dim3 gridDim;
    dim3 blockDim;
    cudaStream_t stream;
};

/* The i-th of `count` blocks or threads to run. */
unsigned emulation_turn(unsigned i, unsigned count);

cudaError_t emulation_launch(const cudaLaunchConfig_t &config, std::function<void()> run_block);

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments... arguments)
{
    return emulation_launch(*config, [=] {
        for (unsigned i = 0; i < blockDim.x; i++) {
            threadIdx.x = emulation_turn(i, blockDim.x);
            kernel(arguments...);
        }
    });
}
