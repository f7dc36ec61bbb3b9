/* Two models' logits for the same examples: how far apart their AUC and log loss are, and how sure
 * that is. Memory is bounded. For one thread at a time. */
#pragma once

#include "common/base/random.h"
#include "trainer/eval/metrics.h"

enum {
    PAIRED_SAMPLE_MAX = 1 << 20 /* of each label */
};

struct pair {
    float logits[2];
    float weight;
};

/* The pairs with one label. */
struct paired_side {
    uint64_t count;
    double weight;
    struct ARRAY_OF(struct pair) sample;
};

/* Set the first three, and zero the rest. */
struct paired {
    bool counts_views; /* a weight stands for so many examples, as with --trials */
    size_t sample_max;
    struct random random;

    uint64_t examples;
    struct metrics metrics[2];
    struct paired_side sides[2];
    double loss_moments[3]; /* of the difference, to the powers 0, 1 and 2 */
};

/* The first model's figure less the second's, and its 95% interval. NaN where undefined. */
struct difference {
    double value;
    double low;
    double high;
};

/* The logits are finite, and `label` is the share of the weight that is positive. */
bool paired_add(struct paired *paired, const float logits[2], float label, double weight,
                struct error *error);

bool paired_conclude(struct paired *paired, struct difference *auc, struct difference *logloss,
                     struct error *error);

void paired_close(struct paired *paired);
