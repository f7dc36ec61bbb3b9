/* What the CUDA plug-in offers the program that loads it, as the symbol SOUNDER_CUDA_PLUGIN. */
#pragma once

#include "common/base/version.h"
#include "common/model/backend/backend.h"

#define CUDA_PLUGIN_FILE "libsounder-cuda.so"

struct gpu {
    int ordinal;
    char name[64];
    char bus_id[32];
};

/* Raise it when the interface changes, and none of the sizes below does. */
#define CUDA_PLUGIN_REVISION 1

/* One number for the sizes of all that the program and the plug-in hand each other. */
#define SIZE_AT(place, type) ((uint64_t)sizeof(struct type) << 3 * (place))
#define CUDA_PLUGIN_LAYOUT                                                                     \
    (CUDA_PLUGIN_REVISION + SIZE_AT(1, cuda_plugin) + SIZE_AT(2, gpu) + SIZE_AT(3, error) +    \
     SIZE_AT(4, backend) + SIZE_AT(5, workload) + SIZE_AT(6, table_work) + SIZE_AT(7, batch) + \
     SIZE_AT(8, id_group) + SIZE_AT(9, device_buffers) + SIZE_AT(10, outcome) +                \
     SIZE_AT(11, matrix) + SIZE_AT(12, affine) + SIZE_AT(13, normaliser) +                     \
     SIZE_AT(14, dropout_mask) + SIZE_AT(15, slots) + SIZE_AT(16, segments) +                  \
     SIZE_AT(17, loss_terms))

struct cuda_plugin {
    /* These two stay first, so that any build can refuse any other's plug-in. */
    const char *version;
    uint64_t layout;

    /* Fails if there is no driver, or no device. */
    bool (*count)(int *count, struct error *error);
    bool (*describe)(int ordinal, struct gpu *gpu, struct error *error);

    /* Every context is on that GPU from now on. */
    bool (*use)(int ordinal, struct error *error);
    const struct backend *backend;
};

extern const struct cuda_plugin SOUNDER_CUDA_PLUGIN;
