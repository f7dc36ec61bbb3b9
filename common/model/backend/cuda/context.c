/* A pass has one block of GPU memory, laid out afresh for each batch:
 *
 *   batch | dense weights | occurrences | losses | dense gradient | row gradients | values | deltas
 *   `------------ go up -------------'   `------ come down ------------------'
 *
 * and a pinned block that mirrors the first two thirds. Uploads have a stream of their own. So the
 * batch crosses while the host copies the weights, and the occurrences, which only the backward
 * pass needs, are sorted and sent while the GPU runs the forward one. Another thread's context
 * overlaps with all of it. */
#include "common/model/backend/cuda/context.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    ALIGNMENT = 256
};

static int gpu_ordinal;

bool cuda_check(cudaError_t status, const char *what, struct error *error)
{
    switch (status) {
    case cudaSuccess:
        return true;
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
    case cudaErrorSystemDriverMismatch:
        return FAIL(error, STATUS_INVALID,
                    "there is no NVIDIA driver, or it is too old for this CUDA (%s)",
                    cudaGetErrorString(status));
    case cudaErrorNoDevice:
        return FAIL(error, STATUS_INVALID,
                    "there is no CUDA device; see nvidia-smi and CUDA_VISIBLE_DEVICES");
    case cudaErrorMemoryAllocation:
        return FAIL(error, STATUS_INVALID,
                    "there is too little GPU memory for %s; free the GPU or, for training, lower "
                    "--batch-size or --threads",
                    what);
    case cudaErrorNoKernelImageForDevice:
        return FAIL(error, STATUS_INVALID,
                    "the device is too old: Sounder needs compute capability 8.0");
    default:
        return FAIL(error, STATUS_FAILED, "CUDA failed in %s: %s", what,
                    cudaGetErrorString(status));
    }
}

bool context_check(struct backend_context *context, cudaError_t status, const char *what)
{
    context->failed = context->failed || !cuda_check(status, what, &context->error);
    return !context->failed;
}

/* On a full GPU, cublasCreate() says that it is not initialised. */
bool context_check_blas(struct backend_context *context, cublasStatus_t status, const char *what)
{
    if (status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED) {
        return context_check(context, cudaErrorMemoryAllocation, "cuBLAS");
    }
    if (!context->failed && status != CUBLAS_STATUS_SUCCESS) {
        error_set(&context->error, STATUS_FAILED, "cuBLAS failed in %s: %s", what,
                  cublasGetStatusString(status));
        context->failed = true;
    }
    return !context->failed;
}

/* Each makes its call only if all has gone well, so a run of them needs one check, at its end. */
#define CUDA(call) (void)(context->failed || context_check(context, call, #call))
#define BLAS(call) (void)(context->failed || context_check_blas(context, call, #call))

static bool report(const struct backend_context *context, struct error *error)
{
    if (context->failed) {
        *error = context->error;
    }
    return !context->failed;
}

/* A trainer's threads should sleep while they wait, since its parsers need the cores. */
bool context_use_gpu(int ordinal, struct error *error)
{
    gpu_ordinal = ordinal;
    TRY(cuda_check(cudaSetDevice(ordinal), "a context", error));
    return cuda_check(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), "cudaSetDeviceFlags",
                      error);
}

bool context_create(struct backend_context **created, struct error *error)
{
    struct backend_context *context = *created = allocate(1, sizeof *context, error);
    TRY(context);
    CUDA(cudaSetDevice(gpu_ordinal));
    CUDA(cudaStreamCreateWithFlags(&context->compute, cudaStreamNonBlocking));
    CUDA(cudaStreamCreateWithFlags(&context->upload, cudaStreamNonBlocking));
    CUDA(cudaEventCreateWithFlags(&context->uploaded, cudaEventDisableTiming));
    BLAS(cublasCreate(&context->blas));
    BLAS(cublasSetStream(context->blas, context->compute));
    return report(context, error);
}

/* Its last pass has been reported on, so nothing is left that a failure here could spoil. */
void context_destroy(struct backend_context *context)
{
    context_check(context, cudaSetDevice(gpu_ordinal), "closing");
    context_check(context, cudaFree(context->device.start), "closing");
    context_check(context, cudaFree(context->scratch.start), "closing");
    context_check(context,
                  context->pinned.start ? cudaFreeHost(context->pinned.start) : cudaSuccess,
                  "closing");
    context_check_blas(
        context, context->blas ? cublasDestroy(context->blas) : CUBLAS_STATUS_SUCCESS, "closing");
    context_check(context, context->uploaded ? cudaEventDestroy(context->uploaded) : cudaSuccess,
                  "closing");
    context_check(context, context->upload ? cudaStreamDestroy(context->upload) : cudaSuccess,
                  "closing");
    context_check(context, context->compute ? cudaStreamDestroy(context->compute) : cudaSuccess,
                  "closing");
    free(context->ids.items);
    free(context);
}

/* With an eighth to spare, since batches differ a little and growing stops every stream. */
static bool grow(struct backend_context *context, struct block *block, size_t bytes)
{
    bool pinned = block == &context->pinned;
    if (bytes <= block->bytes || context->failed) {
        return !context->failed;
    }
    if (block->start) {
        CUDA(pinned ? cudaFreeHost(block->start) : cudaFree(block->start));
    }
    *block = (struct block){0};
    TRY(!context->failed);
    void *start = NULL;
    bytes += bytes / 8;
    cudaError_t status = pinned ? cudaMallocHost(&start, bytes) : cudaMalloc(&start, bytes);
    if (pinned && status == cudaErrorMemoryAllocation) {
        context->failed = true;
        return FAIL(&context->error, STATUS_INVALID, "the host cannot pin %zu bytes for a batch",
                    bytes);
    }
    TRY(context_check(context, status, pinned ? "cudaMallocHost" : "a batch"));
    *block = (struct block){start, bytes};
    return true;
}

void *context_scratch(struct backend_context *context, size_t bytes)
{
    return grow(context, &context->scratch, bytes) ? context->scratch.start : NULL;
}

/* Takes the next part of the blocks, and fills the pinned one's from `source` unless that is NULL.
 */
static void *place(struct backend_context *context, const void *source, size_t count,
                   size_t item_bytes)
{
    size_t offset = context->used;
    context->used += roundup(count * item_bytes, (size_t)ALIGNMENT);
    if (context->packs && source && count > 0) {
        memcpy(context->pinned.start + offset, source, count * item_bytes);
    }
    return context->packs ? context->device.start + offset : NULL;
}

#define PLACE_ARRAY(context, array) \
    place(context, (array).items, (array).count, sizeof *(array).items)

static size_t offset_of(const struct backend_context *context, const void *on_device)
{
    return (size_t)((const char *)on_device - context->device.start);
}

static void *pinned_twin(const struct backend_context *context, const void *on_device)
{
    return context->pinned.start + offset_of(context, on_device);
}

/* The work that is queued from now on waits for it. */
static void upload(struct backend_context *context, size_t offset, size_t bytes)
{
    if (context->packs) {
        CUDA(cudaMemcpyAsync(context->device.start + offset, context->pinned.start + offset, bytes,
                             cudaMemcpyHostToDevice, context->upload));
        CUDA(cudaEventRecord(context->uploaded, context->upload));
        CUDA(cudaStreamWaitEvent(context->compute, context->uploaded, 0));
    }
}

static void place_batch(struct backend_context *context)
{
    const struct batch *batch = context->work.batch;
    struct device_buffers *buffers = &context->buffers;
    buffers->numbers =
        example_matrix(batch, PLACE_ARRAY(context, batch->numbers), batch->numbers.count);
    buffers->labels =
        example_matrix(batch, PLACE_ARRAY(context, batch->labels), batch->labels.count);
    buffers->starts = PLACE_ARRAY(context, context->work.starts);
    buffers->example_weights = batch->weights.count ? PLACE_ARRAY(context, batch->weights) : NULL;
    for (size_t g = 0; g < context->ids.count; g++) {
        const struct id_group *group = &batch->groups[g];
        struct id_group *on_gpu = &context->ids.items[g].group;
        *on_gpu = (struct id_group){group->slots, .ends.count = group->ends.count,
                                    .values.count = group->values.count,
                                    .distinct.count = group->distinct.count};
        on_gpu->index.items = PLACE_ARRAY(context, group->index);
        on_gpu->ends.items = PLACE_ARRAY(context, group->ends);
        on_gpu->values.items = PLACE_ARRAY(context, group->values);
    }
    for (size_t t = 0; t < context->work.table_count; t++) {
        struct table_work *table = &context->work.tables[t];
        table->device_ids = &context->ids.items[table->group].group;
        table->device_rows = place(context, batch->rows[t].items, table->values, sizeof(float));
    }
}

static void place_training(struct backend_context *context)
{
    const struct workload *work = &context->work;
    struct device_buffers *buffers = &context->buffers;
    for (size_t g = 0; g < context->ids.count; g++) {
        const struct id_group *group = &work->batch->groups[g];
        struct device_ids *ids = &context->ids.items[g];
        size_t count = group->index.count;
        ids->by_key = place(context, NULL, count, sizeof *ids->by_key);
        ids->by_slot = place(context, NULL, group->slots > 1 ? count : 0, sizeof *ids->by_slot);
        ids->sent_by_key = ids->sent_by_slot = false;
        ids->starts =
            place(context, NULL, MAX(group->distinct.count, group->slots) + 2, sizeof(uint32_t));
    }
    buffers->losses = place(context, NULL, work->batch->examples, sizeof(double));
    buffers->dense_gradient = place(context, NULL, work->weight_count, sizeof(float));
    for (size_t t = 0; t < work->table_count; t++) {
        struct table_work *table = &work->tables[t];
        table->device_gradients =
            place(context, NULL, table->gradients ? table->values : 0, sizeof(float));
    }
}

static void lay_out(struct backend_context *context, bool packs)
{
    const struct workload *work = &context->work;
    struct device_buffers *buffers = &context->buffers;
    *buffers = (struct device_buffers){0};
    context->packs = packs;
    context->used = 0;
    place_batch(context);
    size_t batch_end = context->used;
    upload(context, 0, batch_end);
    buffers->weights = place(context, work->weights, work->weight_count, sizeof(float));
    upload(context, batch_end, context->used - batch_end);
    if (work->dense_gradient) {
        place_training(context);
    }
    /* The results come down too, and the values start with them. */
    context->results_end = context->used + work->result_count * sizeof(float);
    buffers->values = place(context, NULL, work->value_count, sizeof(float));
    buffers->deltas =
        place(context, NULL, work->dense_gradient ? work->value_count : 0, sizeof(float));
}

bool context_begin(struct backend_context *context, const struct workload *workload,
                   struct device_buffers *buffers, struct error *error)
{
    context->work = *workload;
    TRY(ARRAY_RESIZE(&context->ids, workload->batch->group_count, error));
    CUDA(cudaSetDevice(gpu_ordinal));
    lay_out(context, false);
    grow(context, &context->device, context->used);
    grow(context, &context->pinned, context->results_end);
    TRY(report(context, error));
    lay_out(context, true);
    if (workload->dense_gradient) {
        size_t bytes = context->results_end - offset_of(context, context->buffers.losses);
        CUDA(cudaMemsetAsync(context->buffers.losses, 0, bytes, context->compute));
    }
    *buffers = context->buffers;
    return report(context, error);
}

/* In these counting sorts, starts[b + 2] first counts bucket b. Summed up, starts[b + 1] is where
 * its next occurrence goes. That leaves starts[b] at its start. */
static void sum_counts(uint32_t *starts, size_t buckets)
{
    for (size_t b = 2; b < buckets + 2; b++) {
        starts[b] += starts[b - 1];
    }
}

static void sort_by_key(const struct id_group *group, uint32_t *starts, struct occurrence *sorted)
{
    const uint32_t *index = group->index.items;
    memset(starts, 0, (group->distinct.count + 2) * sizeof *starts);
    for (size_t i = 0; i < group->index.count; i++) {
        starts[index[i] + 2]++;
    }
    sum_counts(starts, group->distinct.count);
    for (uint32_t i = 0, cell = 0; i < group->index.count; i++) {
        while (id_group_cell(group, cell + 1) <= i) {
            cell++;
        }
        sorted[starts[index[i] + 1]++] = (struct occurrence){i, cell};
    }
}

static void sort_by_slot(const struct id_group *group, uint32_t *starts, struct occurrence *sorted,
                         const struct occurrence *by_key)
{
    uint32_t slots = (uint32_t)group->slots;
    memset(starts, 0, (group->slots + 2) * sizeof *starts);
    for (size_t i = 0; i < group->index.count; i++) {
        starts[by_key[i].cell % slots + 2]++;
    }
    sum_counts(starts, slots);
    for (size_t i = 0; i < group->index.count; i++) {
        sorted[starts[by_key[i].cell % slots + 1]++] = by_key[i];
    }
}

struct occurrences context_occurrences(struct backend_context *context, struct slots slots)
{
    struct device_ids *ids = (struct device_ids *)slots.ids;
    const struct id_group *group = &context->work.batch->groups[ids - context->ids.items];
    uint32_t *starts = pinned_twin(context, ids->starts);
    size_t bytes = group->index.count * sizeof(struct occurrence);
    if (!ids->sent_by_key && !ids->sent_by_slot) {
        sort_by_key(group, starts, pinned_twin(context, ids->by_key));
    }
    if (slots.count == group->slots) {
        if (!ids->sent_by_key) {
            upload(context, offset_of(context, ids->by_key), bytes);
            ids->sent_by_key = true;
        }
        return (struct occurrences){ids->by_key, group->index.count};
    }
    assert(slots.count == 1);
    if (!ids->sent_by_slot) {
        sort_by_slot(group, starts, pinned_twin(context, ids->by_slot),
                     pinned_twin(context, ids->by_key));
        upload(context, offset_of(context, ids->by_slot), bytes);
        ids->sent_by_slot = true;
    }
    return (struct occurrences){ids->by_slot + starts[slots.first],
                                starts[slots.first + 1] - starts[slots.first]};
}

bool context_finish(struct backend_context *context, struct outcome *outcome, struct error *error)
{
    const struct workload *work = &context->work;
    const struct device_buffers *buffers = &context->buffers;
    const char *first =
        work->dense_gradient ? (const char *)buffers->losses : (const char *)buffers->values;
    size_t bytes = context->results_end - offset_of(context, first);
    CUDA(cudaMemcpyAsync(pinned_twin(context, first), first, bytes, cudaMemcpyDeviceToHost,
                         context->compute));
    CUDA(cudaStreamSynchronize(context->compute));
    TRY(report(context, error));
    *outcome = (struct outcome){pinned_twin(context, buffers->values), pinned_twin(context, first)};
    if (!work->dense_gradient) {
        return true;
    }
    memcpy(work->dense_gradient, pinned_twin(context, buffers->dense_gradient),
           work->weight_count * sizeof(float));
    for (size_t t = 0; t < work->table_count; t++) {
        const struct table_work *table = &work->tables[t];
        array_copy(table->gradients, 0, pinned_twin(context, table->device_gradients),
                   table->gradients ? table->values : 0, sizeof(float));
    }
    return true;
}
