#include "serving/pacing.h"

#include <time.h>

#include "common/base/clock.h"

static const double BURST_S = 200e-6;
static const struct timespec REST = {.tv_nsec = 250000};

static _Thread_local double rest_left_s;
static _Thread_local double burst_began_s;

void pacing_begin(double rest_s)
{
    rest_left_s = rest_s;
    burst_began_s = clock_seconds();
}

void pacing_rest(void)
{
    double now_s = rest_left_s > 0 ? clock_seconds() : 0;
    if (rest_left_s > 0 && now_s - burst_began_s >= BURST_S) {
        nanosleep(&REST, NULL);
        burst_began_s = clock_seconds();
        rest_left_s -= burst_began_s - now_s;
    }
}
