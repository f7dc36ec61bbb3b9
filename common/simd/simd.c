#include "common/simd/simd.h"

#include <string.h>

#include "common/base/array.h"
#include "common/simd/matmul.h"

const struct simd *simd = &SIMD_PORTABLE;

bool simd_select(const char *level, struct error *error)
{
    const struct {
        const struct simd *kernels;
        bool supported;
    } best_first[] = {
#ifdef __x86_64__
        {&SIMD_AVX512, __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                           __builtin_cpu_supports("avx512bw")},
        {&SIMD_AVX2, __builtin_cpu_supports("avx2")},
#endif
        {&SIMD_PORTABLE, true},
    };
    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        bool wanted = strcmp(level, "auto") == 0 || strcmp(level, best_first[i].kernels->name) == 0;
        if (wanted && best_first[i].supported) {
            simd = best_first[i].kernels;
            return true;
        }
    }
    return FAIL(error, STATUS_INVALID, "--cpu-level %s: this CPU lacks those instructions", level);
}

matmul_kernel *matmul_find(bool bf16)
{
#ifdef __x86_64__
    if (simd == &SIMD_AVX512 && (!bf16 || __builtin_cpu_supports("avx512bf16"))) {
        return bf16 ? matmul_avx512_bf16 : matmul_avx512_fp32;
    }
#endif
    (void)bf16;
    return NULL;
}
