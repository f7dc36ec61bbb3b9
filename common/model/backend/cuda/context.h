/* The CUDA back end's context: streams and memory on the GPU, for the operations to work with. */
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "common/model/backend/backend.h"

/* One id of a batch. */
struct occurrence {
    uint32_t place; /* among its group's keys */
    uint32_t cell;  /* its example's number times the slots, plus its slot */
};

/* On the GPU. They are sorted by key, and a key's are in the batch's order. */
struct occurrences {
    const struct occurrence *items;
    size_t count;
};

/* An id_group whose arrays are on the GPU. It comes first, so the context can find the rest. */
struct device_ids {
    struct id_group group;

    /* All of its occurrences, in two orders. Each is sorted and sent when it is first needed. */
    struct occurrence *by_key;
    struct occurrence *by_slot; /* and within a slot, by key */
    bool sent_by_key;
    bool sent_by_slot;
    uint32_t *starts; /* of the last sort's keys or slots; only the pinned block has them */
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

/* Those in one slot or in all of a group's, ready for the work that is queued next. */
struct occurrences context_occurrences(struct backend_context *context, struct slots slots);

/* Sets the error, unless the status is a success. */
bool cuda_check(cudaError_t status, const char *what, struct error *error);
