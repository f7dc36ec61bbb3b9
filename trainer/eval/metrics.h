/* AUC, log loss, accuracy and calibration over any number of examples, in bounded memory.
 *
 * Every sum is a whole number, so the figures do not depend on the examples' order or on how they
 * were shared among trainers. */
#pragma once

#include "common/base/text.h"
#include "common/checkpoint/validation.h"
#include "common/data/batch.h"

/* AUC is exact up to so many bins. Past that, the closest scores are merged: each merge drops one
 * low bit of every score, so a bin stays narrow wherever the scores crowd together. */
enum {
    METRICS_BINS_MAX = 1 << 19,
    METRICS_GROUP_BINS_MAX = 1 << 24,
};

/* In units of 2^-64. */
__extension__ typedef unsigned __int128 exact_sum;

struct score_bin {
    uint64_t group;
    uint32_t rank; /* orders like the logit */
    uint32_t label;
    exact_sum weight;
};

struct histogram {
    struct ARRAY_OF(struct score_bin) bins;
    size_t compacted; /* how many there were after the last merge */
    uint64_t dropped_bits;
};

enum metric_sum {
    SUM_WEIGHT,
    SUM_POSITIVE,
    SUM_CORRECT,
    SUM_LOSS,
    SUM_PREDICTED,
    SUMS,
};

/* A zeroed one has seen nothing. */
struct metrics {
    uint64_t examples;
    uint64_t bad_lines;
    exact_sum sums[SUMS];
    struct histogram all;
    struct histogram grouped;
};

/* Takes the batch's labels, weights and groups. Fails if a logit is not finite. */
bool metrics_add(struct metrics *metrics, const float *logits, const struct batch *batch,
                 struct error *error);

/* For another trainer of the same build, which adds them to its own. */
bool metrics_pack(struct metrics *metrics, struct chars *packed, struct error *error);
bool metrics_merge(struct metrics *metrics, struct span packed, struct error *error);

bool metrics_quality(struct metrics *metrics, struct quality *quality, struct error *error);

/* After that, lists of [x, y]: the ROC curve, and the observed against the predicted click rate in
 * twentieths of the examples. */
json_t *metrics_roc(const struct metrics *metrics);
json_t *metrics_reliability(const struct metrics *metrics);

void metrics_close(struct metrics *metrics);
