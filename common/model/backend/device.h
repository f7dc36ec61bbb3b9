/* Which back end this process computes on. */
#pragma once

#include "common/model/backend/backend.h"
#include "common/settings/training.h"

/* Opens --device, after backend_cpu_select() and before any pass. There is no falling back. */
bool device_select(enum device device, uint64_t trainer_id, struct error *error);

/* The CPU's until then. */
const struct backend *device_backend(void);

bool device_multiplies_bf16(void);

/* "avx2 kernels, OpenBLAS Haswell", for the log. */
struct kernel_names {
    char text[128];
};
struct kernel_names device_kernels(void);
