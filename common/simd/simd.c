#include "common/simd/simd.h"

#include <string.h>

#include "common/base/array.h"
#include "common/simd/matmul.h"

const struct simd *simd = &SIMD_PORTABLE;

static bool multiplies_bf16;

#ifdef __x86_64__
static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw");
}
#endif

bool simd_select(const char *level, struct error *error)
{
    const struct {
        const char *level;
        const struct simd *kernels;
        bool bf16;
        bool supported;
    } best_first[] = {
#ifdef __x86_64__
        {"avx512-bf16", &SIMD_AVX512, true, has_avx512() && __builtin_cpu_supports("avx512bf16")},
        {"avx512", &SIMD_AVX512, false, has_avx512()},
        {"avx2", &SIMD_AVX2, false,
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#endif
        {"portable", &SIMD_PORTABLE, false, true},
    };
    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        bool wanted = strcmp(level, "auto") == 0 || strcmp(level, best_first[i].level) == 0;
        if (wanted && best_first[i].supported) {
            simd = best_first[i].kernels;
            multiplies_bf16 = best_first[i].bf16;
            return true;
        }
    }
    return FAIL(error, STATUS_INVALID, "--cpu-level %s: this CPU lacks those instructions", level);
}

matmul_kernel *matmul_find(bool bf16)
{
#ifdef __x86_64__
    if (simd == &SIMD_AVX512 && (!bf16 || multiplies_bf16)) {
        return bf16 ? matmul_avx512_bf16 : matmul_avx512_fp32;
    }
    if (simd == &SIMD_AVX2 && !bf16) {
        return matmul_avx2;
    }
#endif
    (void)bf16;
    return NULL;
}
