#include "common/base/gauges.h"

#include <math.h>
#include <stdatomic.h>

const struct gauge_name GAUGE_NAMES[GAUGES] = {
    [GAUGE_STEP] = {"step", "sounder_step",
                    "Steps done; outside sync mode, a trainer's own batches.", true},
    [GAUGE_EXAMPLES] = {"examples", "sounder_examples_total",
                        "Examples that the job has trained on.", true, .is_counter = true},
    [GAUGE_SPEED] = {"examples_per_s", "sounder_examples_per_second", "The job's recent speed.",
                     true},
    [GAUGE_LOSS] = {"loss", "sounder_loss", "The loss of the latest step.", true},
    [GAUGE_QUEUE_DEPTH] = {"queue_depth", "sounder_queue_depth",
                           "Batches whose gradients are on their way to the pservers.", false},
    [GAUGE_STALENESS] = {"staleness", "sounder_staleness",
                         "Batches by which this trainer is ahead of the slowest.", false},
    [GAUGE_ROWS] = {"rows", "sounder_rows", "Embeddings that this process stores.", false},
    [GAUGE_MEMORY] = {"memory_bytes", "process_resident_memory_bytes", "Resident memory.", false},
    [GAUGE_CHECKPOINT_STEP] = {"checkpoint_step", "sounder_checkpoint_step",
                               "The step of the latest checkpoint.", true},
    [GAUGE_CHECKPOINT_TIME] = {"checkpoint_time", "sounder_checkpoint_timestamp_seconds",
                               "When that was saved.", true},
    [GAUGE_RECOVERIES] = {"recoveries", "sounder_recoveries_total",
                          "Restarts of a member that the job has come through.", false,
                          .is_counter = true},
    [GAUGE_WAITING] = {"waiting", "sounder_waiting", "1 while the job is held up by a member.",
                       false},
    [GAUGE_EVICTED] = {"evicted_rows", "sounder_evicted_rows_total",
                       "Embeddings that --memory-limit has evicted here.", false,
                       .is_counter = true},
    [GAUGE_PROGRESSIVE_AUC] = {"progressive_auc", "sounder_progressive_auc",
                               "The AUC of the latest examples, before they were trained on.",
                               true},
    [GAUGE_PROGRESSIVE_LOSS] = {"progressive_logloss", "sounder_progressive_logloss",
                                "Their log loss.", true},
    [GAUGE_GRADIENT_STALENESS_MEDIAN] =
        {"gradient_staleness_median", "sounder_gradient_staleness_median",
         "The median count of updates between a gradient's pull and its own update.", false},
    [GAUGE_GRADIENT_STALENESS_MAX] = {"gradient_staleness_max", "sounder_gradient_staleness_max",
                                      "The highest such count.", false},
};

static _Atomic double values[GAUGES];
static _Atomic double peaks[GAUGES]; /* of the counters */

void gauges_clear(void)
{
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        gauge_set(gauge, NAN);
    }
}

void gauge_set(enum gauge gauge, double value)
{
    atomic_store_explicit(&values[gauge], value, memory_order_relaxed);
    if (GAUGE_NAMES[gauge].is_counter) {
        double peak = atomic_load(&peaks[gauge]);
        while (value > peak && !atomic_compare_exchange_weak(&peaks[gauge], &peak, value)) {
        }
    }
}

double gauge_get(enum gauge gauge)
{
    return atomic_load_explicit(&values[gauge], memory_order_relaxed);
}

double gauge_metric(enum gauge gauge)
{
    double value = gauge_get(gauge);
    double peak = atomic_load(&peaks[gauge]);
    return peak > 0 ? peak : value;
}
