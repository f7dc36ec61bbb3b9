#pragma once

#include "common/settings/settings.h"

enum precision {
    PRECISION_FP32,
    PRECISION_BF16,
};

/* The network, its starting weights and its arithmetic. */
struct model_settings {
    const char *name;
    uint64_t dim;
    struct indexes hidden;
    struct indexes bottom_hidden;
    uint64_t cross_layers;
    double embedding_scale;
    double dropout;
    bool batch_norm;
    uint64_t seed;
    int precision;
};

/* Stands for the path in what a job saves or compares. The description goes with the columns. */
#define ANY_MODEL_FILE "FILE.yaml"

/* No built-in model's name looks like a path. */
static inline bool model_name_is_path(const char *name)
{
    return strpbrk(name, "./") != NULL;
}

static inline bool model_is_file(const struct model_settings *settings)
{
    return model_name_is_path(settings->name);
}
