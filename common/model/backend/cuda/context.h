/* A thread's streams and memory on the GPU, for the operations to work with. */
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

bool context_use_gpu(int ordinal, struct error *error);

/* As in struct backend. */
bool context_begin(struct backend_context **context, const struct workload *workload,
                   struct device_buffers *buffers, struct error *error);
bool context_finish(struct outcome *outcome, struct error *error);
void context_destroy(struct backend_context *context);

/* The rest are of the lane that this thread has begun. After a failure they do nothing. */

/* NULL after a failure. */
cudaStream_t context_stream(void);
cublasHandle_t context_blas(void);
bool context_is_bf16(void);

/* These keep the first failure for lane_finish(), and return whether there has been none. */
bool context_check(cudaError_t status, const char *what);
bool context_check_blas(cublasStatus_t status, const char *what);

/* Memory that is good until the next call. */
void *context_scratch(size_t bytes);

/* Has the occurrences ready for the work that is queued next. */
const struct device_ids *context_occurrences(const struct id_group *ids);

/* Sets the error, unless the status is a success. */
bool cuda_check(cudaError_t status, const char *what, struct error *error);
