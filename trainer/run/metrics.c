#include "trainer/run/metrics.h"

#include <string.h>

#include "common/store/gradient.h"
#include "trainer/backend/logistic.h"

static uint32_t rank_of(float logit)
{
    float without_negative_zero = logit + 0.0F;
    uint32_t bits;
    memcpy(&bits, &without_negative_zero, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

static int compare_bins(const void *a, const void *b)
{
    uint32_t left = ((const struct score_bin *)a)->rank;
    uint32_t right = ((const struct score_bin *)b)->rank;
    return (left > right) - (left < right);
}

/* Drops `bits` more from the ranks of the sorted bins, and joins those that are then equal. */
static void join_bins(struct metrics *metrics, unsigned bits)
{
    struct score_bin *bins = metrics->bins.items;
    size_t kept = 0;
    for (size_t i = 0; i < metrics->bins.count; i++) {
        bins[i].rank >>= bits;
        if (kept > 0 && bins[kept - 1].rank == bins[i].rank) {
            bins[kept - 1].counts[0] += bins[i].counts[0];
            bins[kept - 1].counts[1] += bins[i].counts[1];
        } else {
            bins[kept++] = bins[i];
        }
    }
    metrics->bins.count = kept;
    metrics->dropped_bits += bits;
}

static void compact(struct metrics *metrics)
{
    if (metrics->bins.count > 0) {
        qsort(metrics->bins.items, metrics->bins.count, sizeof(struct score_bin), compare_bins);
    }
    join_bins(metrics, 0);
    while (metrics->bins.count > METRICS_BINS_MAX) {
        join_bins(metrics, 1);
    }
}

bool metrics_add(struct metrics *metrics, const float *logits, const float *labels, size_t count,
                 struct error *error)
{
    for (size_t e = 0; e < count; e++) {
        if (!isfinite(logits[e])) {
            return FAIL(error, STATUS_INVALID, "a prediction is not finite" DIVERGED);
        }
        if (metrics->bins.count == 2 * (size_t)METRICS_BINS_MAX) {
            compact(metrics);
        }
        bool positive = labels[e] > 0;
        struct score_bin bin = {rank_of(logits[e]) >> metrics->dropped_bits, {!positive, positive}};
        if (!ARRAY_PUSH(&metrics->bins, bin, error)) {
            return false;
        }
        struct logistic outcome = logistic(logits[e], labels[e]);
        metrics->examples++;
        metrics->positives += positive;
        metrics->correct += (logits[e] > 0) == positive;
        metrics->loss += outcome.loss;
        metrics->predicted += outcome.probability;
    }
    return true;
}

struct quality metrics_quality(struct metrics *metrics)
{
    compact(metrics);
    /* Counts the (positive, negative) pairs that are in the right order; a tie is half of one. */
    double negatives = 0;
    double ordered = 0;
    for (size_t i = 0; i < metrics->bins.count; i++) {
        const uint64_t *counts = metrics->bins.items[i].counts;
        ordered += (double)counts[1] * (negatives + (double)counts[0] / 2);
        negatives += (double)counts[0];
    }
    double examples = (double)metrics->examples;
    double positives = (double)metrics->positives;
    double pairs = positives * negatives;
    return (struct quality){metrics->examples, pairs > 0 ? ordered / pairs : NAN,
                            metrics->loss / examples, (double)metrics->correct / examples,
                            positives > 0 ? metrics->predicted / positives : NAN};
}

void metrics_close(struct metrics *metrics)
{
    free(metrics->bins.items);
}
