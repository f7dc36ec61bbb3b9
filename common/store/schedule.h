/* How the learning rates change over a job. */
#pragma once

#include <stdint.h>

enum schedule_shape {
    SHAPE_FLAT,
    SHAPE_LINEAR,
    SHAPE_COSINE,
};

/* A zeroed one is constant. */
struct schedule {
    /* The rates are multiplied by `decay_rate` after every `decay_steps` steps, unless that is 0.
     */
    uint64_t decay_steps;
    double decay_rate;
    /* They rise from 0 over `warmup_steps`, and the shape takes them back to 0 at `total_steps`. */
    uint64_t warmup_steps;
    uint64_t total_steps;
    enum schedule_shape shape;
    uint64_t first_step; /* that those two count from */
};

/* What the rates are multiplied by in step number `step`, from 0. */
double schedule_factor(const struct schedule *schedule, uint64_t step);
