#pragma once

#include "common/settings/settings.h"

enum device {
    DEVICE_CPU,
    DEVICE_CUDA,
};

/* How long a job trains, and on what hardware. */
struct training_settings {
    uint64_t batch_size;
    uint64_t epochs;
    uint64_t steps;
    int device;
    const char *cpu_level;
};

enum metric {
    METRIC_AUC,
    METRIC_LOGLOSS,
    METRIC_ACCURACY,
    METRIC_GROUP_AUC,
    METRIC_RMSE,
    METRIC_MAE,
    METRIC_RECALL,
};

/* When the model is evaluated, and the gates that it must pass. */
struct evaluation_settings {
    uint64_t validation_steps;
    int metric;
    bool metric_given; /* derived; if not, the head's type chooses it */
    const char *metric_head;
    const char *group_by;
    uint64_t early_stop;
    uint64_t progressive_window;
    double min_auc;
    double min_calibration;
    double max_calibration;
};

static inline bool evaluation_has_gates(const struct evaluation_settings *settings)
{
    return settings->min_auc > 0 || settings->min_calibration > 0 || settings->max_calibration > 0;
}
