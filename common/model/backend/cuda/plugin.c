#include "common/model/backend/cuda/plugin.h"

#include "common/base/text.h"
#include "common/model/backend/cuda/context.h"

extern const struct backend BACKEND_CUDA;

/* With no driver, the runtime leaves the count unwritten. */
static bool count_gpus(int *count, struct error *error)
{
    *count = 0;
    TRY(cuda_check(cudaGetDeviceCount(count), "cudaGetDeviceCount", error));
    return cuda_check(*count > 0 ? cudaSuccess : cudaErrorNoDevice, "cudaGetDeviceCount", error);
}

static bool describe(int ordinal, struct gpu *gpu, struct error *error)
{
    struct cudaDeviceProp properties;
    gpu->ordinal = ordinal;
    TRY(cuda_check(cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties",
                   error));
    text_format(gpu->name, sizeof gpu->name, "%s", properties.name);
    return cuda_check(cudaDeviceGetPCIBusId(gpu->bus_id, sizeof gpu->bus_id, ordinal),
                      "cudaDeviceGetPCIBusId", error);
}

__attribute__((visibility("default")))
const struct cuda_plugin SOUNDER_CUDA_PLUGIN = {.version = SOUNDER_VERSION,
                                                .layout = CUDA_PLUGIN_LAYOUT,
                                                .count = count_gpus,
                                                .describe = describe,
                                                .use = context_use_gpu,
                                                .backend = &BACKEND_CUDA};
