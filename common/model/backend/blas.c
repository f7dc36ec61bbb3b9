/* OpenBLAS reads its thread count and kernel choice from the environment as it is loaded. So it is
 * loaded here, once the options are known, rather than linked. */
#include "common/model/backend/blas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "common/base/log.h"

#define LIBRARY "libopenblas.so.0"

static __typeof__(cblas_sgemm) *sgemm;
static const char *kernels;

enum {
    BUFFER_BYTES = 129 << 20, /* the most that OpenBLAS maps for a call, on any processor */
    BUFFERS_MAX = 64
};

/* Counts the calls that may yet start, if they are limited. */
static bool takes_turns;
static sem_t turns;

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

static bool address_space_is_limited(void)
{
    struct rlimit all;
    struct rlimit data;
    return getrlimit(RLIMIT_AS, &all) == 0 && getrlimit(RLIMIT_DATA, &data) == 0 &&
           MIN(all.rlim_cur, data.rlim_cur) != RLIM_INFINITY;
}

static bool can_map(size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start != MAP_FAILED && munmap(start, bytes) == 0;
}

static bool has_no_room(struct error *error)
{
    return FAIL(error, STATUS_FAILED,
                "out of memory: OpenBLAS needs %d MiB of address space; raise ulimit -v or -d",
                BUFFER_BYTES >> 20);
}

/* OpenBLAS maps a buffer when a call finds none free, keeps it, and if that fails tries for ever.
 * So under a limit they are mapped here, and *calls is lowered to their number. Beyond the first,
 * they take at most half of what is left. */
static bool map_buffers(void *library, size_t *calls, struct error *error)
{
    void *(*take)(int position);
    void (*give_back)(void *buffer);
    TRY(find(library, "blas_memory_alloc", &take, error));
    TRY(find(library, "blas_memory_free", &give_back, error));
    void *buffers[BUFFERS_MAX];
    size_t count = 0;
    while (count < MIN(*calls, BUFFERS_MAX) && can_map((count ? count + 2 : 1) * BUFFER_BYTES)) {
        buffers[count++] = take(0);
    }
    for (size_t i = 0; i < count; i++) {
        give_back(buffers[i]);
    }
    if (count == 0) {
        return has_no_room(error);
    }
    if (count < *calls) {
        log_warning("under this ulimit -v or -d, only %zu of %zu threads can multiply matrices at "
                    "once",
                    count, *calls);
    }
    *calls = count;
    return true;
}

bool blas_load(bool pinned, size_t threads, struct error *error)
{
    if (kernels) {
        return true; /* a recovery finds it loaded, and its buffers mapped */
    }
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    if (pinned) {
        setenv("OPENBLAS_CORETYPE", matching_kernels(), 0);
    }
    bool is_limited = address_space_is_limited();
    if (is_limited && !can_map(BUFFER_BYTES)) {
        return has_no_room(error);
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
    /* That build gives wrong results if two threads call it at once. */
    bool is_serial = get_parallel() == OPENBLAS_SEQUENTIAL;
    if (is_serial) {
        log_warning("this is OpenBLAS's serial build, so threads take turns at matrix products; "
                    "install libopenblas0-pthread");
    }
    size_t calls = is_serial ? 1 : threads;
    if (is_limited) {
        TRY(map_buffers(library, &calls, error));
    }
    takes_turns = is_serial || is_limited;
    sem_init(&turns, 0, (unsigned)calls);
    kernels = get_corename();
    return true;
}

const char *blas_kernels(void)
{
    return kernels;
}

void blas_multiply(struct matrix product, struct matrix a, enum orientation a_orientation,
                   struct matrix b, enum orientation b_orientation)
{
    while (takes_turns && sem_wait(&turns) != 0) {
    }
    sgemm(CblasRowMajor, a_orientation == PLAIN ? CblasNoTrans : CblasTrans,
          b_orientation == PLAIN ? CblasNoTrans : CblasTrans, (int)product.rows,
          (int)product.columns, (int)(a_orientation == PLAIN ? a.columns : a.rows), 1, a.values,
          (int)a.stride, b.values, (int)b.stride, 0, product.values, (int)product.stride);
    if (takes_turns) {
        sem_post(&turns);
    }
}
