#include "common/model/backend/device.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/plugin.h"
#include "common/base/text.h"
#include "common/model/backend/blas.h"
#include "common/model/backend/cuda/plugin.h"

static const struct cuda_plugin *plugin; /* once it is in use */
static struct gpu gpu;

static const struct cuda_plugin *load_plugin(struct error *error)
{
    const struct cuda_plugin *found = plugin_load(CUDA_PLUGIN_FILE, "SOUNDER_CUDA_PLUGIN",
                                                  "build Sounder with nvcc on the PATH", error);
    if (found &&
        (strcmp(found->version, SOUNDER_VERSION) != 0 || found->layout != CUDA_PLUGIN_LAYOUT)) {
        error_set(error, STATUS_INVALID, "the plug-in " CUDA_PLUGIN_FILE " is from another build");
        return NULL;
    }
    return found;
}

/* The name of an abstract socket is a lock that needs no file, and that goes with its process. */
static bool claim(const struct gpu *candidate)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    text_format(name.sun_path + 1, sizeof name.sun_path - 1, "sounder-gpu-%s", candidate->bus_id);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&name, sizeof name) != 0) {
        close(fd);
        return false;
    }
    return true;
}

/* Takes the first that no other trainer has, counting from the trainer's id. */
static bool use_gpu(const struct cuda_plugin *cuda, uint64_t trainer_id, struct error *error)
{
    int count = 0;
    TRY(cuda->count(&count, error));
    for (int tried = 0; tried <= count; tried++) {
        TRY(cuda->describe(((int)trainer_id + tried) % count, &gpu, error));
        if (tried < count && claim(&gpu)) {
            return cuda->use(gpu.ordinal, error);
        }
    }
    log_warning("every GPU has a trainer already, so this one shares GPU %d", gpu.ordinal);
    return cuda->use(gpu.ordinal, error);
}

bool device_select(enum device device, uint64_t trainer_id, struct error *error)
{
    if (device == DEVICE_CPU || plugin) {
        return true;
    }
    const struct cuda_plugin *cuda = load_plugin(error);
    if (!cuda || !use_gpu(cuda, trainer_id, error)) {
        return FAIL_WITHIN(error, "--device cuda");
    }
    log_info("computing on GPU %d, %s", gpu.ordinal, gpu.name);
    plugin = cuda;
    return true;
}

const struct backend *device_backend(void)
{
    return plugin ? plugin->backend : &BACKEND_CPU;
}

bool device_multiplies_bf16(void)
{
    return plugin || matmul_find(true);
}

struct kernel_names device_kernels(void)
{
    struct kernel_names names;
    text_format(names.text, sizeof names.text, "%s kernels", simd->name);
    if (plugin) {
        text_append(names.text, sizeof names.text, ", CUDA on %s", gpu.name);
    } else if (!matmul_find(false)) {
        text_append(names.text, sizeof names.text, ", OpenBLAS %s", blas_kernels());
    }
    return names;
}
