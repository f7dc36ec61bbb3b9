/* A pass has one block of GPU memory, laid out afresh for each batch:
 *
 *   batch | dense weights | occurrences | losses | dense gradient | row gradients | values | deltas
 *   `------------ go up -------------'   `------ come down ------------------'
 *
 * and a pinned block that mirrors the first two thirds. Uploads have a stream of their own. So the
 * batch crosses while the host copies the weights, and the occurrences, which only the backward
 * pass needs, are sorted and sent while the GPU runs the forward one. Another thread's lane
 * overlaps with all of it. */
#include "common/model/backend/cuda/lane.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    ALIGNMENT = 256
};

struct block {
    char *start;
    size_t bytes;
};

struct lane {
    cudaStream_t compute;
    cudaStream_t upload;
    cudaEvent_t uploaded;
    cublasHandle_t blas;
    struct block device;
    struct block pinned;
    struct block scratch;
    bool failed;
    struct error error;

    /* Of the pass in hand. The offsets are in both blocks. */
    struct workload work;
    struct stage stage;
    struct staged_ids ids[ID_GROUPS_MAX];
    bool packs; /* otherwise laying out only measures */
    size_t used;
    size_t sent;
    size_t occurrences_end;
    size_t results_end;
};

static int gpu_ordinal;
static _Thread_local struct lane *current;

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

bool lane_check(cudaError_t status, const char *what)
{
    current->failed = current->failed || !cuda_check(status, what, &current->error);
    return !current->failed;
}

/* On a full GPU, cublasCreate() says that it is not initialised. */
bool lane_check_blas(cublasStatus_t status, const char *what)
{
    if (status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED) {
        return lane_check(cudaErrorMemoryAllocation, "cuBLAS");
    }
    if (!current->failed && status != CUBLAS_STATUS_SUCCESS) {
        error_set(&current->error, STATUS_FAILED, "cuBLAS failed in %s: %s", what,
                  cublasGetStatusString(status));
        current->failed = true;
    }
    return !current->failed;
}

/* For a chain of calls, each of which is made only if all has gone well. */
#define CUDA(call) (!current->failed && lane_check(call, #call))
#define BLAS(call) (!current->failed && lane_check_blas(call, #call))

cudaStream_t lane_stream(void)
{
    return current->failed ? NULL : current->compute;
}

cublasHandle_t lane_blas(void)
{
    return current->blas;
}

bool lane_is_bf16(void)
{
    return current->work.bf16;
}

/* A trainer's threads should sleep while they wait, since its parsers need the cores. */
bool lane_use_gpu(int ordinal, struct error *error)
{
    gpu_ordinal = ordinal;
    TRY(cuda_check(cudaSetDevice(ordinal), "a context", error));
    return cuda_check(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), "cudaSetDeviceFlags",
                      error);
}

static bool open_lane(struct lane *lane)
{
    return CUDA(cudaStreamCreateWithFlags(&lane->compute, cudaStreamNonBlocking)) &&
           CUDA(cudaStreamCreateWithFlags(&lane->upload, cudaStreamNonBlocking)) &&
           CUDA(cudaEventCreateWithFlags(&lane->uploaded, cudaEventDisableTiming)) &&
           BLAS(cublasCreate(&lane->blas)) && BLAS(cublasSetStream(lane->blas, lane->compute));
}

/* Its last pass has been reported on, so nothing is left that a failure here could spoil. */
void lane_close(struct lane *lane)
{
    if (!lane) {
        return;
    }
    current = lane;
    lane_check(cudaSetDevice(gpu_ordinal), "closing");
    lane_check(cudaFree(lane->device.start), "closing");
    lane_check(cudaFree(lane->scratch.start), "closing");
    lane_check(lane->pinned.start ? cudaFreeHost(lane->pinned.start) : cudaSuccess, "closing");
    lane_check_blas(lane->blas ? cublasDestroy(lane->blas) : CUBLAS_STATUS_SUCCESS, "closing");
    lane_check(lane->uploaded ? cudaEventDestroy(lane->uploaded) : cudaSuccess, "closing");
    lane_check(lane->upload ? cudaStreamDestroy(lane->upload) : cudaSuccess, "closing");
    lane_check(lane->compute ? cudaStreamDestroy(lane->compute) : cudaSuccess, "closing");
    free(lane);
    current = NULL;
}

static bool pin(void **start, size_t bytes)
{
    cudaError_t status = cudaMallocHost(start, bytes);
    if (status == cudaErrorMemoryAllocation) {
        current->failed = true;
        return FAIL(&current->error, STATUS_INVALID, "the host cannot pin %zu bytes for a batch",
                    bytes);
    }
    return lane_check(status, "cudaMallocHost");
}

/* With an eighth to spare, since batches differ a little and growing stops every stream. */
static bool grow(struct block *block, size_t bytes)
{
    bool pinned = block == &current->pinned;
    if (bytes <= block->bytes || current->failed) {
        return !current->failed;
    }
    struct block old = *block;
    void *start = NULL;
    bytes += bytes / 8;
    *block = (struct block){0};
    if ((old.start && !CUDA(pinned ? cudaFreeHost(old.start) : cudaFree(old.start))) ||
        !(pinned ? pin(&start, bytes) : lane_check(cudaMalloc(&start, bytes), "a batch"))) {
        return false;
    }
    *block = (struct block){start, bytes};
    return true;
}

void *lane_scratch(size_t bytes)
{
    return grow(&current->scratch, bytes) ? current->scratch.start : NULL;
}

/* Takes the next part of the blocks, and fills the pinned one's from `source` unless that is NULL.
 */
static void *place(struct lane *lane, const void *source, size_t count, size_t item_bytes)
{
    size_t offset = lane->used;
    lane->used += roundup(count * item_bytes, (size_t)ALIGNMENT);
    if (lane->packs && source && count > 0) {
        memcpy(lane->pinned.start + offset, source, count * item_bytes);
    }
    return lane->packs ? lane->device.start + offset : NULL;
}

#define PLACE_ARRAY(lane, array) place(lane, (array).items, (array).count, sizeof *(array).items)

static void *pinned_twin(const struct lane *lane, const void *on_device)
{
    return lane->pinned.start + ((const char *)on_device - lane->device.start);
}

/* The work that is queued from now on waits for it. */
static bool send_until(struct lane *lane, size_t end)
{
    size_t begin = lane->sent;
    lane->sent = lane->packs ? end : 0;
    return !lane->packs ||
           (CUDA(cudaMemcpyAsync(lane->device.start + begin, lane->pinned.start + begin,
                                 end - begin, cudaMemcpyHostToDevice, lane->upload)) &&
            CUDA(cudaEventRecord(lane->uploaded, lane->upload)) &&
            CUDA(cudaStreamWaitEvent(lane->compute, lane->uploaded, 0)));
}

static void place_batch(struct lane *lane)
{
    const struct batch *batch = lane->work.batch;
    struct stage *stage = &lane->stage;
    stage->numbers = PLACE_ARRAY(lane, batch->numbers);
    stage->labels = PLACE_ARRAY(lane, batch->labels);
    stage->example_weights = batch->weights.count ? PLACE_ARRAY(lane, batch->weights) : NULL;
    for (size_t g = 0; g < ID_GROUPS_MAX; g++) {
        const struct id_group *group = &batch->groups[g];
        struct id_group *staged = &lane->ids[g].group;
        *staged = (struct id_group){group->slots, .distinct.count = group->distinct.count};
        staged->index.items = PLACE_ARRAY(lane, group->index);
        staged->ends.items = group->ends.count ? PLACE_ARRAY(lane, group->ends) : NULL;
        staged->values.items = group->values.count ? PLACE_ARRAY(lane, group->values) : NULL;
        stage->ids[g] = staged;
    }
    for (size_t t = 0; t < lane->work.table_count; t++) {
        stage->rows[t] = place(lane, batch->rows[t].items, lane->work.row_values[t], sizeof(float));
    }
}

static void place_training(struct lane *lane)
{
    const struct workload *work = &lane->work;
    struct stage *stage = &lane->stage;
    for (size_t g = 0; g < ID_GROUPS_MAX; g++) {
        const struct id_group *group = &work->batch->groups[g];
        lane->ids[g].starts = place(lane, NULL, group->distinct.count + 2, sizeof(uint32_t));
        lane->ids[g].places = place(lane, NULL, group->index.count, sizeof(uint32_t));
        lane->ids[g].cells = place(lane, NULL, group->index.count, sizeof(uint32_t));
    }
    lane->occurrences_end = lane->used;
    stage->losses = place(lane, NULL, work->batch->examples, sizeof(double));
    stage->dense_gradient = place(lane, NULL, work->weight_count, sizeof(float));
    for (size_t t = 0; t < work->table_count; t++) {
        stage->row_gradients[t] = place(lane, NULL, work->row_values[t], sizeof(float));
    }
}

static bool lay_out(struct lane *lane, bool packs)
{
    const struct workload *work = &lane->work;
    struct stage *stage = &lane->stage;
    *stage = (struct stage){0};
    lane->packs = packs;
    lane->used = lane->sent = 0;
    place_batch(lane);
    bool ok = send_until(lane, lane->used);
    stage->weights = place(lane, work->weights, work->weight_count, sizeof(float));
    ok = ok && send_until(lane, lane->used);
    if (work->dense_gradient) {
        place_training(lane);
    }
    /* So do the logits, which the values start with. */
    lane->results_end = lane->used + work->batch->examples * sizeof(float);
    stage->values = place(lane, NULL, work->activation_values, sizeof(float));
    stage->deltas =
        place(lane, NULL, work->dense_gradient ? work->activation_values : 0, sizeof(float));
    return ok;
}

bool lane_begin(struct lane **lane, const struct workload *workload, struct stage *stage,
                struct error *error)
{
    bool is_new = !*lane;
    struct lane *own = current = *lane = is_new ? allocate(1, sizeof **lane, error) : *lane;
    if (!own) {
        return false;
    }
    own->work = *workload;
    bool ok = CUDA(cudaSetDevice(gpu_ordinal)) && (!is_new || open_lane(own)) &&
              lay_out(own, false) && grow(&own->device, own->used) &&
              grow(&own->pinned, own->results_end) && lay_out(own, true) &&
              (!workload->dense_gradient ||
               CUDA(cudaMemsetAsync(own->stage.losses, 0, own->results_end - own->occurrences_end,
                                    own->compute)));
    *stage = own->stage;
    if (!ok) {
        *error = own->error;
    }
    return ok;
}

/* A counting sort by distinct key, which keeps each key's occurrences in order. */
static void sort_occurrences(const struct id_group *group, uint32_t *starts, uint32_t *places,
                             uint32_t *cells)
{
    const uint32_t *index = group->index.items;
    memset(starts, 0, (group->distinct.count + 2) * sizeof *starts);
    for (size_t i = 0; i < group->index.count; i++) {
        starts[index[i] + 2]++;
    }
    for (size_t k = 2; k < group->distinct.count + 2; k++) {
        starts[k] += starts[k - 1];
    }
    for (uint32_t i = 0, cell = 0; i < group->index.count; i++) {
        while (group->ends.count > 0 && group->ends.items[cell] <= i) {
            cell++;
        }
        uint32_t at = starts[index[i] + 1]++;
        places[at] = i;
        cells[at] = group->ends.count > 0 ? cell : i;
    }
}

const struct staged_ids *lane_occurrences(const struct id_group *ids)
{
    struct lane *lane = current;
    if (lane->sent < lane->occurrences_end) {
        for (size_t g = 0; g < ID_GROUPS_MAX; g++) {
            const struct staged_ids *staged = &lane->ids[g];
            sort_occurrences(&lane->work.batch->groups[g], pinned_twin(lane, staged->starts),
                             pinned_twin(lane, staged->places), pinned_twin(lane, staged->cells));
        }
        send_until(lane, lane->occurrences_end);
    }
    return (const struct staged_ids *)ids;
}

bool lane_finish(struct outcome *outcome, struct error *error)
{
    struct lane *lane = current;
    const struct workload *work = &lane->work;
    const struct stage *stage = &lane->stage;
    const char *first =
        work->dense_gradient ? (const char *)stage->losses : (const char *)stage->values;
    size_t bytes = lane->results_end - (size_t)(first - lane->device.start);
    if (!CUDA(cudaMemcpyAsync(pinned_twin(lane, first), first, bytes, cudaMemcpyDeviceToHost,
                              lane->compute)) ||
        !CUDA(cudaStreamSynchronize(lane->compute))) {
        *error = lane->error;
        return false;
    }
    *outcome = (struct outcome){pinned_twin(lane, stage->values), pinned_twin(lane, first)};
    if (!work->dense_gradient) {
        return true;
    }
    memcpy(work->dense_gradient, pinned_twin(lane, stage->dense_gradient),
           work->weight_count * sizeof(float));
    for (size_t t = 0; t < work->table_count; t++) {
        array_copy(work->row_gradients[t], 0, pinned_twin(lane, stage->row_gradients[t]),
                   work->row_values[t], sizeof(float));
    }
    return true;
}
