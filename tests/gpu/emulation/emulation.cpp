/* CUDA and cuBLAS on the CPU, as unforgiving as the real ones may be:
 *
 * - Device memory is inaccessible except while a stream runs, and starts as NaNs.
 * - A stream runs only when something waits for it, so a missing wait gives a wrong result.
 * - A kernel's threads run last first in one pass and in order in the next, so two that add to one
 *   value give other bits when a pass is repeated.
 * - A copy must be between pinned memory and the device, and a product's matrices on the device.
 * - Each thread starts on device 0, and a process may use only the device that it set up.
 *
 * EMULATED_GPUS is the number of devices, or -1 for no driver; EMULATED_BUS tells hosts apart;
 * EMULATED_MEMORY is a device's bytes; and call number EMULATED_FAILURE fails. */
#include <cblas.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "cublas_v2.h"
#include "cuda_runtime.h"

struct stream {
    std::deque<std::function<void()>> queue;
    size_t done = 0;
};

struct event {
    stream *recorded_on = nullptr;
    size_t after = 0;
};

struct blas {
    stream *on = nullptr;
};

namespace
{

using regions = std::map<const char *, size_t>;

struct machine {
    std::mutex lock;
    regions device;
    regions pinned;
    std::set<stream *> streams;
    long calls = 0;
    int prepared = 0;
    bool backwards = false;
} &gpu = *new machine;

thread_local int current_device;

long setting(const char *name, long otherwise)
{
    return getenv(name) ? atol(getenv(name)) : otherwise;
}

/* Makes one call of the runtime. */
template <class Work> cudaError_t call(Work work)
{
    std::lock_guard<std::mutex> held(gpu.lock);
    return ++gpu.calls == setting("EMULATED_FAILURE", 0) ? cudaErrorUnknown
           : work()                                      ? cudaSuccess
                                                         : cudaErrorInvalidValue;
}

template <class Work> cublasStatus_t call_blas(Work work)
{
    return call(work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

bool holds(const regions &memory, const void *start, size_t bytes)
{
    auto after = memory.upper_bound((const char *)start);
    return after != memory.begin() &&
           (const char *)start + bytes <= (--after)->first + after->second;
}

bool enqueue(stream *to, std::function<void()> work)
{
    return current_device == gpu.prepared && gpu.streams.count(to) &&
           (to->queue.push_back(std::move(work)), true);
}

void run_until(stream *running, size_t count)
{
    for (; running->done < count; running->done++) {
        running->queue.front()();
        running->queue.pop_front();
    }
}

void protect(int protection)
{
    for (auto [start, bytes] : gpu.device) {
        mprotect((void *)start, bytes, protection);
    }
}

bool synchronize(stream *running)
{
    protect(PROT_READ | PROT_WRITE);
    run_until(running, running->done + running->queue.size());
    protect(PROT_NONE);
    return true;
}

bool take(regions &memory, void **start, size_t bytes)
{
    *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memory[(char *)memset(*start, 0xff, bytes)] = bytes;
    protect(PROT_NONE);
    return true;
}

/* Freeing waits for the whole device. */
bool release(regions &memory, void *start)
{
    for (stream *each : gpu.streams) {
        synchronize(each);
    }
    auto found = memory.find((char *)start);
    return found != memory.end() && munmap(start, found->second) == 0 &&
           memory.erase((char *)start);
}

struct operand {
    const void *values;
    cudaDataType type;
    int stride;
    int rows;
    int columns;

    size_t count() const
    {
        return (size_t)stride * (columns - 1) + rows;
    }

    bool is_valid() const
    {
        return stride >= rows && holds(gpu.device, values, count() * (type == CUDA_R_32F ? 4 : 2));
    }

    const float *as_floats(std::vector<uint32_t> &widened) const
    {
        for (size_t i = 0; type == CUDA_R_16BF && i < count(); i++) {
            widened.push_back((uint32_t)((const uint16_t *)values)[i] << 16);
        }
        return (const float *)(type == CUDA_R_32F ? values : widened.data());
    }
};

} // namespace

const char *cudaGetErrorString(cudaError_t)
{
    return "an emulated failure";
}

cudaError_t cudaGetDeviceCount(int *count)
{
    long gpus = setting("EMULATED_GPUS", 1);
    return gpus < 0    ? cudaErrorInsufficientDriver
           : gpus == 0 ? cudaErrorNoDevice
                       : call([&] { return *count = (int)gpus; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int)
{
    return call([&] { return strcpy(properties->name, "an emulation"); });
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int capacity, int device)
{
    return call([&] {
        return snprintf(id, capacity, "emulated-%ld:%d", setting("EMULATED_BUS", 0), device);
    });
}

cudaError_t cudaSetDevice(int device)
{
    return call([&] { return (current_device = device) < setting("EMULATED_GPUS", 1); });
}

cudaError_t cudaSetDeviceFlags(unsigned)
{
    return call([] { return gpu.prepared = current_device, true; });
}

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
    return (long)bytes > setting("EMULATED_MEMORY", 1L << 32)
               ? cudaErrorMemoryAllocation
               : call([&] { return take(gpu.device, memory, bytes); });
}

cudaError_t cudaFree(void *memory)
{
    return call([&] { return !memory || release(gpu.device, memory); });
}

cudaError_t cudaMallocHost(void **memory, size_t bytes)
{
    return call([&] { return take(gpu.pinned, memory, bytes); });
}

cudaError_t cudaFreeHost(void *memory)
{
    return call([&] { return release(gpu.pinned, memory); });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t on)
{
    bool up = kind == cudaMemcpyHostToDevice;
    return call([&] {
        return holds(gpu.device, up ? to : from, bytes) &&
               holds(gpu.pinned, up ? from : to, bytes) &&
               enqueue(on, [=] { memcpy(to, from, bytes); });
    });
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t on)
{
    return call([&] {
        return holds(gpu.device, to, bytes) && enqueue(on, [=] { memset(to, value, bytes); });
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *created, unsigned)
{
    return call([&] { return gpu.streams.insert(*created = new stream).second; });
}

cudaError_t cudaStreamDestroy(cudaStream_t doomed)
{
    return call([&] { return gpu.streams.erase(doomed) && (delete doomed, true); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t awaited)
{
    return call([&] {
        gpu.backwards = !gpu.backwards;
        return gpu.streams.count(awaited) && synchronize(awaited);
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t waiting, cudaEvent_t awaited, unsigned)
{
    return call([&] {
        return enqueue(waiting, [mark = *awaited] { run_until(mark.recorded_on, mark.after); });
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *created, unsigned)
{
    return call([&] { return *created = new event; });
}

cudaError_t cudaEventDestroy(cudaEvent_t doomed)
{
    return call([&] { return delete doomed, true; });
}

cudaError_t cudaEventRecord(cudaEvent_t mark, cudaStream_t on)
{
    return call([&] { return *mark = {on, on->done + on->queue.size()}, true; });
}

unsigned emulation_turn(unsigned i, unsigned count)
{
    return gpu.backwards ? count - 1 - i : i;
}

cudaError_t emulation_launch(const cudaLaunchConfig_t &config, std::function<void()> run_block)
{
    if (config.gridDim.x == 0 || config.gridDim.x > INT32_MAX || config.blockDim.x == 0 ||
        config.blockDim.x > 1024) {
        return cudaErrorInvalidConfiguration;
    }
    return call([&] {
        return enqueue(config.stream, [=] {
            blockDim = config.blockDim;
            for (unsigned i = 0; i < config.gridDim.x; i++) {
                blockIdx.x = emulation_turn(i, config.gridDim.x);
                run_block();
            }
        });
    });
}

const char *cublasGetStatusString(cublasStatus_t)
{
    return "an emulated failure";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    return setting("EMULATED_MEMORY", 1) == 0
               ? CUBLAS_STATUS_NOT_INITIALIZED
               : call_blas([&] { return openblas_set_num_threads(1), *handle = new blas; });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    return call_blas([&] { return delete handle, true; });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t on)
{
    return call_blas([&] { return handle->on = on; });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_turn,
                            cublasOperation_t b_turn, int m, int n, int k, const void *alpha,
                            const void *a, cudaDataType a_type, int lda, const void *b,
                            cudaDataType b_type, int ldb, const void *beta, void *c,
                            cudaDataType c_type, int ldc, cublasComputeType_t, cublasGemmAlgo_t)
{
    operand left = {a, a_type, lda, a_turn ? k : m, a_turn ? m : k};
    operand right = {b, b_type, ldb, b_turn ? n : k, b_turn ? k : n};
    auto multiply = [=, scale = *(const float *)alpha, keep = *(const float *)beta] {
        std::vector<uint32_t> widened[2];
        cblas_sgemm(CblasColMajor, a_turn ? CblasTrans : CblasNoTrans,
                    b_turn ? CblasTrans : CblasNoTrans, m, n, k, scale, left.as_floats(widened[0]),
                    lda, right.as_floats(widened[1]), ldb, keep, (float *)c, ldc);
    };
    return call_blas([&] {
        return a_type == b_type && c_type == CUDA_R_32F && left.is_valid() && right.is_valid() &&
               operand{c, c_type, ldc, m, n}.is_valid() && enqueue(handle->on, multiply);
    });
}
