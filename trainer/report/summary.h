/* A finished job's results. */
#pragma once

#include "common/checkpoint/curve.h"
#include "common/cluster/member.h"
#include "common/store/digest.h"
#include "trainer/eval/model_metrics.h"

struct summary {
    uint64_t examples; /* these two are of the best model, if the job went back to that */
    uint64_t steps;
    uint64_t epoch_examples; /* 0 if it is unknown */
    struct digest digest;
    struct totals totals;
    const struct validation *validation;
    bool stopped_early;
    struct quality dev; /* each has no examples if its option was not given */
    struct quality test;
    struct quality progressive;
    const struct position *end;
};

/* In examples a second. */
double summary_speed(const struct summary *summary);

/* A few lines on standard output. */
void summary_print(const struct summary *summary);

/* The JSON of --summary, and that of --curves. */
json_t *summary_json(const struct summary *summary);
json_t *summary_with_curves(const struct summary *summary, const struct curve *curve,
                            const struct model_metrics *metrics);

/* Of those curves, the ones that need no training: each binary head's ROC and calibration. */
json_t *summary_final_curves(const struct model_metrics *metrics);
