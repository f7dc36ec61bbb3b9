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
