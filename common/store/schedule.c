#include "common/store/schedule.h"

#include <math.h>

double schedule_factor(const struct schedule *schedule, uint64_t step)
{
    if (schedule->decay_steps == 0) {
        return 1;
    }
    uint64_t decays = step / schedule->decay_steps;
    return pow(schedule->decay_rate, (double)decays);
}
