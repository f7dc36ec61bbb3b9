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

struct cuda_plugin {
    const char *version;
    size_t backend_bytes;

    /* Fails if there is no driver, or no device. */
    bool (*count)(int *count, struct error *error);
    bool (*describe)(int ordinal, struct gpu *gpu, struct error *error);

    /* Every context is on that GPU from now on. */
    bool (*use)(int ordinal, struct error *error);
    const struct backend *backend;
};

extern const struct cuda_plugin SOUNDER_CUDA_PLUGIN;
