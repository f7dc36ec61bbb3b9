/* What this process is doing, in numbers, for sounder status and Prometheus. Like the log, there is
 * one set for the process. Any thread may call. */
#pragma once

#include <stdbool.h>

/* Heartbeats carry them in this order, so a new one goes last. */
enum gauge {
    GAUGE_STEP,
    GAUGE_EXAMPLES,
    GAUGE_SPEED,
    GAUGE_LOSS,
    GAUGE_QUEUE_DEPTH,
    GAUGE_STALENESS,
    GAUGE_ROWS,
    GAUGE_MEMORY,
    GAUGE_CHECKPOINT_STEP,
    GAUGE_CHECKPOINT_TIME,
    GAUGE_RECOVERIES,
    GAUGE_WAITING,
    GAUGE_EVICTED,
    GAUGE_PROGRESSIVE_AUC,
    GAUGE_PROGRESSIVE_LOSS,
    GAUGE_GRADIENT_STALENESS_MEDIAN,
    GAUGE_GRADIENT_STALENESS_MAX,
    GAUGES,
};

extern const struct gauge_name {
    const char *key; /* in JSON */
    const char *metric;
    const char *help;
    bool of_the_job; /* the chief's stands for the job, and pserver 0 repeats it */
    bool is_counter; /* to Prometheus */
} GAUGE_NAMES[GAUGES];

/* Each is NaN until it is set: it does not apply to this process, or not yet. */
void gauges_clear(void);

void gauge_set(enum gauge gauge, double value);
double gauge_get(enum gauge gauge);

/* For Prometheus. A recovery takes counts back to the checkpoint's, but a counter must not fall, so
 * it is the highest value that this process has had. gauges_clear() leaves that. */
double gauge_metric(enum gauge gauge);
