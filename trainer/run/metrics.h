/* AUC, log loss, accuracy and calibration over any number of examples, in bounded memory. */
#pragma once

#include "common/base/array.h"

/* AUC is exact up to this many distinct scores. Past that, the closest ones are merged: each merge
 * drops one low bit of every score, so a bin stays narrow wherever the scores crowd together. */
enum {
    METRICS_BINS_MAX = 1 << 18
};

struct score_bin {
    uint32_t rank;      /* orders like the logit */
    uint64_t counts[2]; /* by label */
};

/* A zeroed one has seen nothing. */
struct metrics {
    struct ARRAY_OF(struct score_bin) bins;
    unsigned dropped_bits;
    uint64_t examples;
    uint64_t positives;
    uint64_t correct;
    double loss;
    double predicted;
};

/* NaN where a figure is undefined: AUC without both labels, calibration without a positive. */
struct quality {
    uint64_t examples;
    double auc;
    double logloss;
    double accuracy;
    double calibration;
};

/* Fails if a logit is not finite. */
bool metrics_add(struct metrics *metrics, const float *logits, const float *labels, size_t count,
                 struct error *error);
struct quality metrics_quality(struct metrics *metrics);
void metrics_close(struct metrics *metrics);
