/* OpenBLAS reads its thread count and kernel choice from the environment as it is loaded. So it is
 * loaded here, once the options are known, rather than linked. */
#include "common/model/backend/blas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"

#define LIBRARY "libopenblas.so.0"

static __typeof__(cblas_sgemm) *sgemm;
static const char *kernels;

/* OpenBLAS's serial build gives wrong results if two threads call it at once. */
static bool needs_lock;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* OpenBLAS's name for the kernels that match the vector level in use. */
static const char *matching_kernels(void)
{
#ifdef __x86_64__
    const char *vector_core = simd == &SIMD_AVX512 ? "SkylakeX" : "Haswell";
    return simd == &SIMD_PORTABLE ? "Prescott" : vector_core;
#else
    return "ARMV8";
#endif
}

/* ISO C has no cast from dlsym's result to a function pointer. */
static bool find(void *library, const char *name, void *function, struct error *error)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    if (!symbol) {
        return FAIL(error, STATUS_INVALID, LIBRARY " has no %s", name);
    }
    return true;
}

bool blas_load(bool pinned, struct error *error)
{
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    if (pinned) {
        setenv("OPENBLAS_CORETYPE", matching_kernels(), 0);
    }
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) {
        return FAIL(error, STATUS_INVALID, "%s; install libopenblas0-pthread", dlerror());
    }
    __typeof__(openblas_get_corename) *get_corename;
    __typeof__(openblas_get_parallel) *get_parallel;
    TRY(find(library, "cblas_sgemm", &sgemm, error));
    TRY(find(library, "openblas_get_corename", &get_corename, error));
    TRY(find(library, "openblas_get_parallel", &get_parallel, error));
    kernels = get_corename();
    needs_lock = get_parallel() == OPENBLAS_SEQUENTIAL;
    if (needs_lock) {
        log_warning("this is OpenBLAS's serial build, so threads take turns at matrix products; "
                    "install libopenblas0-pthread");
    }
    return true;
}

const char *blas_kernels(void)
{
    return kernels;
}

void blas_multiply(struct matrix product, struct matrix a, enum orientation a_orientation,
                   struct matrix b, enum orientation b_orientation)
{
    if (needs_lock) {
        pthread_mutex_lock(&lock);
    }
    sgemm(CblasRowMajor, a_orientation == PLAIN ? CblasNoTrans : CblasTrans,
          b_orientation == PLAIN ? CblasNoTrans : CblasTrans, (int)product.rows,
          (int)product.columns, (int)(a_orientation == PLAIN ? a.columns : a.rows), 1, a.values,
          (int)a.stride, b.values, (int)b.stride, 0, product.values, (int)product.stride);
    if (needs_lock) {
        pthread_mutex_unlock(&lock);
    }
}
