#include "common/store/schedule.h"

#include <math.h>

static double shape_factor(const struct schedule *schedule, uint64_t step)
{
    if (step < schedule->warmup_steps) {
        return (double)step / (double)schedule->warmup_steps;
    }
    if (schedule->shape == SHAPE_FLAT) {
        return 1;
    }
    if (step >= schedule->total_steps) {
        return 0;
    }
    double done = (double)(step - schedule->warmup_steps) /
                  (double)(schedule->total_steps - schedule->warmup_steps);
    return schedule->shape == SHAPE_LINEAR ? 1 - done : (1 + cos(M_PI * done)) / 2;
}

double schedule_factor(const struct schedule *schedule, uint64_t step)
{
    uint64_t decays = schedule->decay_steps ? step / schedule->decay_steps : 0;
    return shape_factor(schedule, step > schedule->first_step ? step - schedule->first_step : 0) *
           pow(schedule->decay_rate, (double)decays);
}
