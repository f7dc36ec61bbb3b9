/* The CUDA back end's context: streams and memory on the GPU, for the operations to work with. */
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "common/model/backend/backend.h"

/* An id_group whose arrays are on the GPU. It comes first, so the operations can find the rest. */
struct device_ids {
    struct id_group group;

    /* The occurrences of distinct key k are starts[k] up to starts[k + 1], in the batch's order.
     * Each has its place among the keys, and its example's number times the slots plus its slot. */
    const uint32_t *starts;
    const uint32_t *places;
    const uint32_t *cells;
};

struct block {
    char *start;
    size_t bytes;
};

struct backend_context {
    cudaStream_t compute;
    cudaStream_t upload;
    cudaEvent_t uploaded;
    cublasHandle_t blas;
    struct block device;
    struct block pinned;
    struct block scratch;
    bool failed; /* for good; nothing more is queued */
    struct error error;

    /* Of the current pass. The offsets are in both blocks. */
    struct workload work;
    struct device_buffers buffers;
    struct ARRAY_OF(struct device_ids) ids; /* by group */
    bool packs;                             /* otherwise laying out only measures */
    size_t used;
    size_t sent;
    size_t occurrences_end;
    size_t results_end;
};

bool context_use_gpu(int ordinal, struct error *error);

/* As in struct backend. */
bool context_create(struct backend_context **created, struct error *error);
void context_destroy(struct backend_context *context);
bool context_begin(struct backend_context *context, const struct workload *workload,
                   struct device_buffers *buffers, struct error *error);
bool context_finish(struct backend_context *context, struct outcome *outcome, struct error *error);

/* These keep the first failure for context_finish(), and return whether there has been none. */
bool context_check(struct backend_context *context, cudaError_t status, const char *what);
bool context_check_blas(struct backend_context *context, cublasStatus_t status, const char *what);

/* Memory that is good until the next call, or NULL after a failure. */
void *context_scratch(struct backend_context *context, size_t bytes);

/* Has the occurrences ready for the work that is queued next. */
const struct device_ids *context_occurrences(struct backend_context *context,
                                             const struct id_group *ids);

/* Sets the error, unless the status is a success. */
bool cuda_check(cudaError_t status, const char *what, struct error *error);
