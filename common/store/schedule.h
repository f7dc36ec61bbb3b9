/* How the learning rates change over a job. */
#pragma once

#include <stdint.h>

/* The rates are multiplied by `decay_rate` after every `decay_steps` steps. 0 steps: constant. */
struct schedule {
    uint64_t decay_steps;
    double decay_rate;
};

/* What the rates are multiplied by in step number `step`, from 0. */
double schedule_factor(const struct schedule *schedule, uint64_t step);
