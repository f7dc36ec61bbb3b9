/* Reads a safetensors file: 8 bytes that give the header's length, a JSON header that places each
 * tensor, and then their little-endian values. Only the header is held in memory. */
#pragma once

#include <jansson.h>

#include "common/base/array.h"
#include "common/base/limits.h"

enum {
    SAFETENSORS_HEADER_BYTES_MAX = 4 << 20,
    TENSOR_RANK_MAX = 8
};

struct stored_tensor {
    char name[2 * NAME_BYTES];
    char dtype[16];
    size_t item_bytes; /* 0 for a type that Sounder does not read */
    size_t rank;
    uint64_t shape[TENSOR_RANK_MAX];
    uint64_t offset; /* in the file */
};

/* A zeroed one is closed. */
struct safetensors {
    const char *path;
    int fd;
    uint64_t bytes;
    struct ARRAY_OF(struct stored_tensor) tensors;
    json_t *metadata; /* or NULL */
};

/* Checks that every tensor lies within the file. Call safetensors_close() afterwards, also on
 * failure. Errors do not name the path. */
bool safetensors_open(struct safetensors *file, const char *path, struct error *error);
void safetensors_close(struct safetensors *file);

/* NULL if there is none of that name. */
const struct stored_tensor *safetensors_find(const struct safetensors *file, const char *name);

/* Reads `count` of the tensor's values, from its `first`. */
bool safetensors_read(const struct safetensors *file, const struct stored_tensor *tensor,
                      uint64_t first, size_t count, void *values, struct error *error);
