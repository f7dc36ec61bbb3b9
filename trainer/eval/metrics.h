/* One head's figures over any number of examples, in bounded memory.
 *
 * Every sum is a whole number, so the figures do not depend on the examples' order or on how they
 * were shared among trainers. */
#pragma once

#include "common/base/text.h"
#include "common/checkpoint/quality.h"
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

/* For a retrieval head, an item that is recalled is correct, and chance is what is predicted. */
enum metric_sum {
    SUM_WEIGHT,
    SUM_POSITIVE,
    SUM_CORRECT,
    SUM_LOSS,
    SUM_PREDICTED,
    SUMS,
};

/* For terms of any size. Each tier takes those of one range of exponents, in a unit of its own. */
enum {
    WIDE_SUM_TIERS = 20
};
struct wide_sum {
    exact_sum tiers[WIDE_SUM_TIERS];
};

enum regression_sum {
    SUM_SQUARED_ERROR,
    SUM_ABSOLUTE_ERROR,
    SUM_LABEL_ABOVE_ZERO,
    SUM_LABEL_BELOW_ZERO,
    SUM_SQUARED_LABEL,
    REGRESSION_SUMS,
};

/* A zeroed one has seen nothing. */
struct metrics {
    uint64_t examples;
    exact_sum sums[SUMS];
    struct wide_sum regression[REGRESSION_SUMS];
    struct histogram all; /* of logits, of absolute errors or of ranks, by the head's type */
    struct histogram grouped;
    size_t bins_max; /* of `all`; 0 for METRICS_BINS_MAX */
};

static inline double batch_weight(const struct batch *batch, size_t example)
{
    return batch->weights.count ? batch->weights.items[example] : 1;
}

static inline float batch_label(const struct batch *batch, size_t example, size_t label)
{
    return batch->labels.items[example * (batch->labels.count / batch->examples) + label];
}

/* These take that column of the batch's labels, and its weights and groups. They pass over an
 * example whose label is missing, and fail if a prediction is not finite. */
bool metrics_add_binary(struct metrics *metrics, const float *logits, size_t label,
                        const struct batch *batch, struct error *error);
bool metrics_add_regression(struct metrics *metrics, const float *predictions, size_t label,
                            const struct batch *batch, struct error *error);

/* The same for one example of the batch. */
bool metrics_add_logit(struct metrics *metrics, float logit, size_t label,
                       const struct batch *batch, size_t example, struct error *error);
bool metrics_add_prediction(struct metrics *metrics, float prediction, size_t label,
                            const struct batch *batch, size_t example, struct error *error);

/* One side of an example, which it does not count. The logit is finite, and `group` may be NULL. */
bool metrics_add_outcome(struct metrics *metrics, float logit, bool positive, double weight,
                         const uint64_t *group, struct error *error);

/* From now on AUC is exact only up to so many bins. It frees the memory of the others. */
bool metrics_narrow(struct metrics *metrics, size_t bins_max, struct error *error);

/* One example, whose item has that rank, from 1. A ranking at random would recall it with that
 * `chance`. */
bool metrics_add_recall(struct metrics *metrics, uint32_t rank, double chance, double weight,
                        struct error *error);

/* For another trainer of the same build. The first appends to *packed, and the second takes as much
 * off *rest and adds it to its own. */
bool metrics_pack(struct metrics *metrics, struct chars *packed, struct error *error);
bool metrics_merge(struct metrics *metrics, struct span *rest, struct error *error);

/* These set the error, and return false. */
bool metrics_fail_malformed(struct error *error);
bool metrics_fail_not_finite(struct error *error);

/* `lead` tells the head's type. */
bool metrics_figures(struct metrics *metrics, enum metric lead, struct figures *figures,
                     struct error *error);

/* After that, lists of [x, y]: the ROC curve, and the observed against the predicted click rate in
 * twentieths of the examples. */
json_t *metrics_roc(const struct metrics *metrics);
json_t *metrics_reliability(const struct metrics *metrics);

/* For the other heads: the share of the examples whose absolute error, or whose item's rank, is at
 * most x. It ends near 99%, so that outliers do not stretch the axis. */
json_t *metrics_cumulative(const struct metrics *metrics);

void metrics_close(struct metrics *metrics);
