/* A bin holds the weight of the examples with one group, score and label. Weights are fixed-point,
 * so they add up the same in any order. When there are too many bins, every score loses its lowest
 * bit; how many bits go depends only on the set of scores, and so does every figure. */
#include "trainer/eval/metrics.h"

#include <assert.h>
#include <float.h>
#include <string.h>

#include "common/model/backend/logistic.h"
#include "common/store/gradient.h"

/* Coarser scores would no longer tell a group's examples apart. */
enum {
    GROUP_DROPPED_BITS_MAX = 14
};

static uint32_t rank_of(float logit)
{
    float without_negative_zero = logit + 0.0F;
    uint32_t bits;
    memcpy(&bits, &without_negative_zero, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

static float logit_of(const struct histogram *histogram, const struct score_bin *bin)
{
    uint32_t rank = bin->rank << histogram->dropped_bits | (1U << histogram->dropped_bits) / 2;
    uint32_t bits = rank >> 31 ? rank & ~(1U << 31) : ~rank;
    float logit;
    memcpy(&logit, &bits, sizeof logit);
    return logit;
}

static double value_of(exact_sum sum)
{
    return (double)sum * 0x1p-64;
}

static bool too_heavy(struct error *error)
{
    return FAIL(error, STATUS_INVALID, "the weights or losses add up to more than 1e19");
}

enum {
    DIGIT_BITS = 11,
    DIGIT_VALUES = 1 << DIGIT_BITS,
    SCORE_DIGITS = 3, /* of a rank and a label */
    GROUP_DIGITS = 6,
};

static uint64_t score_key(const struct score_bin *bin)
{
    return (uint64_t)bin->rank << 1 | (bin->label != 0);
}

/* Digit 0 is the least significant. */
static size_t digit_of(const struct score_bin *bin, size_t digit)
{
    return (digit < SCORE_DIGITS ? score_key(bin) >> digit * DIGIT_BITS
                                 : bin->group >> (digit - SCORE_DIGITS) * DIGIT_BITS) %
           DIGIT_VALUES;
}

/* By group, rank and label. It is a radix sort, since one thread does it for every example. */
static bool sort_bins(struct score_bin *bins, size_t count, struct error *error)
{
    bool has_groups = false;
    for (size_t i = 0; i < count; i++) {
        has_groups |= bins[i].group != bins[0].group;
    }
    struct score_bin *spare = allocate(count, sizeof *spare, error);
    TRY(spare);
    struct score_bin *from = bins;
    struct score_bin *to = spare;
    for (size_t digit = 0; digit < SCORE_DIGITS + (has_groups ? GROUP_DIGITS : 0U); digit++) {
        size_t starts[DIGIT_VALUES + 1] = {0};
        for (size_t i = 0; i < count; i++) {
            starts[digit_of(&from[i], digit) + 1]++;
        }
        for (size_t value = 1; value < DIGIT_VALUES; value++) {
            starts[value] += starts[value - 1];
        }
        for (size_t i = 0; i < count; i++) {
            to[starts[digit_of(&from[i], digit)]++] = from[i];
        }
        SWAP(struct score_bin *, from, to);
    }
    if (from != bins) {
        memcpy(bins, from, count * sizeof *bins);
    }
    free(spare);
    return true;
}

/* Drops `bits` more from the ranks, sorts the bins, and joins those that are equal. */
static bool join_bins(struct histogram *histogram, uint64_t bits, struct error *error)
{
    struct score_bin *bins = histogram->bins.items;
    size_t kept = 0;
    for (size_t i = 0; i < histogram->bins.count; i++) {
        bins[i].rank >>= bits;
    }
    TRY(histogram->bins.count < 2 || sort_bins(bins, histogram->bins.count, error));
    for (size_t i = 0; bins && i < histogram->bins.count; i++) {
        if (kept > 0 && bins[kept - 1].group == bins[i].group &&
            score_key(&bins[kept - 1]) == score_key(&bins[i])) {
            bins[kept - 1].weight += bins[i].weight;
        } else {
            bins[kept++] = bins[i];
        }
    }
    histogram->compacted = histogram->bins.count = kept;
    histogram->dropped_bits += bits;
    return true;
}

static size_t bins_allowed(const struct metrics *metrics)
{
    return metrics->bins_max ? metrics->bins_max : METRICS_BINS_MAX;
}

static bool compact(struct metrics *metrics, struct histogram *histogram, struct error *error)
{
    bool grouped = histogram == &metrics->grouped;
    TRY(join_bins(histogram, 0, error));
    while (histogram->bins.count > (grouped ? METRICS_GROUP_BINS_MAX : bins_allowed(metrics))) {
        if (grouped && histogram->dropped_bits == GROUP_DROPPED_BITS_MAX) {
            return FAIL(error, STATUS_TOO_LARGE,
                        "--group-by: the limit is %d distinct scores over all groups",
                        METRICS_GROUP_BINS_MAX);
        }
        TRY(join_bins(histogram, 1, error));
    }
    return true;
}

/* The bin's rank lacks `dropped_bits` already, which is no more than the histogram's do. */
static bool add_bin(struct metrics *metrics, struct histogram *histogram, struct score_bin bin,
                    uint64_t dropped_bits, struct error *error)
{
    assert(dropped_bits <= histogram->dropped_bits);
    if (histogram->bins.count >= 2 * MAX(histogram->compacted, bins_allowed(metrics) / 2)) {
        TRY(compact(metrics, histogram, error));
    }
    bin.rank >>= histogram->dropped_bits - dropped_bits;
    return ARRAY_PUSH(&histogram->bins, bin, error);
}

bool metrics_narrow(struct metrics *metrics, size_t bins_max, struct error *error)
{
    metrics->bins_max = bins_max;
    TRY(compact(metrics, &metrics->all, error));
    struct histogram fitted = {.compacted = metrics->all.compacted, metrics->all.dropped_bits};
    TRY(ARRAY_APPEND(&fitted.bins, metrics->all.bins.items, metrics->all.bins.count, error));
    free(metrics->all.bins.items);
    metrics->all = fitted;
    return true;
}

bool metrics_fail_not_finite(struct error *error)
{
    return FAIL(error, STATUS_INVALID, "a prediction is not finite" DIVERGED);
}

static bool add_terms(struct metrics *metrics, double weight, const double terms[SUMS],
                      struct error *error)
{
    for (size_t i = 0; i < SUMS; i++) {
        double entry = weight * terms[i] * 0x1p64;
        if (entry >= 0x1p127 ||
            __builtin_add_overflow(metrics->sums[i], (exact_sum)entry, &metrics->sums[i])) {
            return too_heavy(error);
        }
    }
    return true;
}

bool metrics_add_outcome(struct metrics *metrics, float logit, bool positive, double weight,
                         const uint64_t *group, struct error *error)
{
    struct logistic outcome = logistic(logit, positive);
    const double terms[SUMS] = {1, positive, (logit > 0) == positive, outcome.loss,
                                outcome.probability};
    TRY(add_terms(metrics, weight, terms, error));
    struct score_bin bin = {0, rank_of(logit), positive, (exact_sum)(weight * 0x1p64)};
    TRY(add_bin(metrics, &metrics->all, bin, 0, error));
    bin.group = group ? *group : 0;
    return !group || add_bin(metrics, &metrics->grouped, bin, 0, error);
}

/* With --trials a label is the share of clicks, and the example counts on both sides. */
bool metrics_add_logit(struct metrics *metrics, float logit, size_t label,
                       const struct batch *batch, size_t example, struct error *error)
{
    float wanted = batch_label(batch, example, label);
    if (!isfinite(logit)) {
        return metrics_fail_not_finite(error);
    }
    if (isnan(wanted)) {
        return true;
    }
    double weight = batch_weight(batch, example);
    const uint64_t *group = batch->group_keys.count ? &batch->group_keys.items[example] : NULL;
    metrics->examples++;
    TRY(wanted == 0 || metrics_add_outcome(metrics, logit, true, weight * wanted, group, error));
    return wanted == 1 ||
           metrics_add_outcome(metrics, logit, false, weight * (1.0 - wanted), group, error);
}

bool metrics_add_binary(struct metrics *metrics, const float *logits, size_t label,
                        const struct batch *batch, struct error *error)
{
    for (size_t e = 0; e < batch->examples; e++) {
        TRY(metrics_add_logit(metrics, logits[e], label, batch, e, error));
    }
    return true;
}

/* A tier counts in units of 2 to this power. A term goes to the highest in which it is whole, where
 * it is below 2^85, so 2^43 terms fit. The last takes a float's square times any weight. */
static int tier_exponent(size_t tier)
{
    return 32 * (int)tier - 256;
}

static void wide_sum_add(struct wide_sum *sum, double term)
{
    if (term > 0) {
        size_t tier = (size_t)MAX(ilogb(term) - (DBL_MANT_DIG - 1) - tier_exponent(0), 0) / 32;
        assert(tier < WIDE_SUM_TIERS);
        sum->tiers[tier] += (exact_sum)ldexp(term, -tier_exponent(tier));
    }
}

static double wide_sum_value(const struct wide_sum *sum)
{
    double value = 0;
    for (size_t tier = 0; tier < WIDE_SUM_TIERS; tier++) {
        value += ldexp((double)sum->tiers[tier], tier_exponent(tier));
    }
    return value;
}

/* add_terms() has checked the weight. */
static bool add_miss(struct metrics *metrics, double miss, double weight, struct error *error)
{
    struct score_bin bin = {0, rank_of((float)fmin(miss, FLT_MAX)), 0,
                            (exact_sum)(weight * 0x1p64)};
    return add_bin(metrics, &metrics->all, bin, 0, error);
}

bool metrics_add_prediction(struct metrics *metrics, float prediction, size_t label,
                            const struct batch *batch, size_t example, struct error *error)
{
    double wanted = batch_label(batch, example, label);
    if (!isfinite(prediction)) {
        return metrics_fail_not_finite(error);
    }
    if (isnan(wanted)) {
        return true;
    }
    double weight = batch_weight(batch, example);
    double miss = prediction - wanted;
    const double terms[REGRESSION_SUMS] = {miss * miss, fabs(miss), wanted, -wanted,
                                           wanted * wanted};
    TRY(add_terms(metrics, weight, (double[SUMS]){[SUM_WEIGHT] = 1}, error));
    metrics->examples++;
    for (size_t i = 0; i < REGRESSION_SUMS; i++) {
        wide_sum_add(&metrics->regression[i], weight * terms[i]);
    }
    return add_miss(metrics, fabs(miss), weight, error);
}

bool metrics_add_regression(struct metrics *metrics, const float *predictions, size_t label,
                            const struct batch *batch, struct error *error)
{
    for (size_t e = 0; e < batch->examples; e++) {
        TRY(metrics_add_prediction(metrics, predictions[e], label, batch, e, error));
    }
    return true;
}

bool metrics_add_recall(struct metrics *metrics, uint32_t rank, double chance, double weight,
                        struct error *error)
{
    const double terms[SUMS] = {
        [SUM_WEIGHT] = 1, [SUM_CORRECT] = rank <= RECALL_K, [SUM_PREDICTED] = chance};
    metrics->examples++;
    TRY(add_terms(metrics, weight, terms, error));
    return add_miss(metrics, rank, weight, error);
}

/* The bins of both histograms follow it. */
struct packed_head {
    uint64_t examples;
    uint64_t bins[2];
    uint64_t dropped_bits[2];
    uint64_t padding;
    exact_sum sums[SUMS];
    struct wide_sum regression[REGRESSION_SUMS];
};

bool metrics_pack(struct metrics *metrics, struct chars *packed, struct error *error)
{
    const struct histogram *all = &metrics->all;
    const struct histogram *grouped = &metrics->grouped;
    TRY(compact(metrics, &metrics->all, error));
    TRY(compact(metrics, &metrics->grouped, error));
    struct packed_head head = {metrics->examples,
                               .bins = {all->bins.count, grouped->bins.count},
                               {all->dropped_bits, grouped->dropped_bits}};
    memcpy(head.sums, metrics->sums, sizeof head.sums);
    memcpy(head.regression, metrics->regression, sizeof head.regression);
    TRY(ARRAY_APPEND(packed, &head, sizeof head, error));
    TRY(ARRAY_APPEND(packed, all->bins.items, all->bins.count * sizeof(struct score_bin), error));
    return ARRAY_APPEND(packed, grouped->bins.items, grouped->bins.count * sizeof(struct score_bin),
                        error);
}

bool metrics_fail_malformed(struct error *error)
{
    return FAIL(error, STATUS_INVALID, "a trainer's share of the evaluation is malformed");
}

bool metrics_merge(struct metrics *metrics, struct span *rest, struct error *error)
{
    struct packed_head head = {0};
    memcpy(&head, rest->bytes, MIN(sizeof head, rest->length));
    if (head.bins[0] > METRICS_BINS_MAX || head.bins[1] > METRICS_GROUP_BINS_MAX ||
        head.dropped_bits[0] > 31 || head.dropped_bits[1] > GROUP_DROPPED_BITS_MAX ||
        rest->length < sizeof head + (head.bins[0] + head.bins[1]) * sizeof(struct score_bin)) {
        return metrics_fail_malformed(error);
    }
    metrics->examples += head.examples;
    for (size_t i = 0; i < SUMS; i++) {
        if (__builtin_add_overflow(metrics->sums[i], head.sums[i], &metrics->sums[i])) {
            return too_heavy(error);
        }
    }
    for (size_t i = 0; i < REGRESSION_SUMS; i++) {
        for (size_t tier = 0; tier < WIDE_SUM_TIERS; tier++) {
            metrics->regression[i].tiers[tier] += head.regression[i].tiers[tier];
        }
    }
    const char *next = rest->bytes + sizeof head;
    for (size_t h = 0; h < 2; h++) {
        struct histogram *histogram = h ? &metrics->grouped : &metrics->all;
        if (histogram->dropped_bits < head.dropped_bits[h]) {
            TRY(join_bins(histogram, head.dropped_bits[h] - histogram->dropped_bits, error));
        }
        for (struct score_bin bin; head.bins[h]-- > 0; next += sizeof bin) {
            memcpy(&bin, next, sizeof bin);
            TRY(add_bin(metrics, histogram, bin, head.dropped_bits[h], error));
        }
    }
    *rest = (struct span){next, rest->length - (size_t)(next - rest->bytes)};
    return true;
}

/* Each group's AUC, weighted by its examples. A group with only one label does not count. */
static double mean_auc(const struct histogram *histogram)
{
    const struct score_bin *bins = histogram->bins.items;
    double sum = 0;
    double counted = 0;
    for (size_t first = 0, i = 0; first < histogram->bins.count; first = i) {
        /* Counts the (positive, negative) pairs that are in the right order; a tie is half of one.
         */
        double weights[2] = {0};
        double ordered = 0;
        for (; i < histogram->bins.count && bins[i].group == bins[first].group; i++) {
            double tied =
                i > first && bins[i - 1].rank == bins[i].rank ? value_of(bins[i - 1].weight) : 0;
            ordered += bins[i].label ? value_of(bins[i].weight) * (weights[0] - tied / 2) : 0;
            weights[bins[i].label != 0] += value_of(bins[i].weight);
        }
        if (weights[0] > 0 && weights[1] > 0) {
            counted += weights[0] + weights[1];
            sum +=
                (ordered / (weights[0] * weights[1]) - sum) * ((weights[0] + weights[1]) / counted);
        }
    }
    return counted > 0 ? sum : NAN;
}

static void set_binary_figures(struct figures *figures, const struct metrics *metrics,
                               double weight)
{
    const exact_sum *sums = metrics->sums;
    double positive = sums[SUM_POSITIVE] ? value_of(sums[SUM_POSITIVE]) : NAN;
    figures->auc = mean_auc(&metrics->all);
    figures->logloss = value_of(sums[SUM_LOSS]) / weight;
    figures->accuracy = value_of(sums[SUM_CORRECT]) / weight;
    figures->calibration = value_of(sums[SUM_PREDICTED]) / positive;
    figures->group_auc = mean_auc(&metrics->grouped);
    figures->base_rate = positive / weight;
}

static void set_regression_figures(struct figures *figures, const struct metrics *metrics,
                                   double weight)
{
    double means[REGRESSION_SUMS];
    for (size_t i = 0; i < REGRESSION_SUMS; i++) {
        means[i] = wide_sum_value(&metrics->regression[i]) / weight;
    }
    double mean_label = means[SUM_LABEL_ABOVE_ZERO] - means[SUM_LABEL_BELOW_ZERO];
    figures->rmse = sqrt(means[SUM_SQUARED_ERROR]);
    figures->mae = means[SUM_ABSOLUTE_ERROR];
    figures->label_deviation = sqrt(fmax(means[SUM_SQUARED_LABEL] - mean_label * mean_label, 0));
}

bool metrics_figures(struct metrics *metrics, enum metric lead, struct figures *figures,
                     struct error *error)
{
    TRY(compact(metrics, &metrics->all, error));
    TRY(compact(metrics, &metrics->grouped, error));
    const exact_sum *sums = metrics->sums;
    double weight = sums[SUM_WEIGHT] ? value_of(sums[SUM_WEIGHT]) : NAN;
    *figures = (struct figures){.examples = metrics->examples,
                                .auc = NAN,
                                .logloss = NAN,
                                .accuracy = NAN,
                                .calibration = NAN,
                                .group_auc = NAN,
                                .rmse = NAN,
                                .mae = NAN,
                                .recall = NAN,
                                .chance_recall = NAN};
    if (lead == METRIC_AUC) {
        set_binary_figures(figures, metrics, weight);
    } else if (lead == METRIC_RMSE) {
        set_regression_figures(figures, metrics, weight);
    } else {
        figures->recall = value_of(sums[SUM_CORRECT]) / weight;
        figures->chance_recall = value_of(sums[SUM_PREDICTED]) / weight;
    }
    return true;
}

json_t *metrics_roc(const struct metrics *metrics)
{
    const double totals[2] = {value_of(metrics->sums[SUM_WEIGHT] - metrics->sums[SUM_POSITIVE]),
                              value_of(metrics->sums[SUM_POSITIVE])};
    const struct score_bin *bins = metrics->all.bins.items;
    json_t *points = json_pack(totals[0] > 0 && totals[1] > 0 ? "[[ff]]" : "[]", 0.0, 0.0);
    double rates[2] = {0};
    double drawn = 0;
    for (size_t i = metrics->all.bins.count; json_array_size(points) > 0 && i-- > 0;) {
        rates[bins[i].label != 0] += value_of(bins[i].weight) / totals[bins[i].label != 0];
        if (i == 0 || (bins[i - 1].rank != bins[i].rank && rates[0] + rates[1] >= drawn + 0.02)) {
            json_array_append_new(points, json_pack("[ff]", rates[0], rates[1]));
            drawn = rates[0] + rates[1];
        }
    }
    return points;
}

json_t *metrics_reliability(const struct metrics *metrics)
{
    enum {
        PARTS = 20
    };
    const struct histogram *all = &metrics->all;
    json_t *points = json_array();
    exact_sum passed = 0;
    double weight = 0;
    double predicted = 0;
    double observed = 0;
    for (size_t i = 0; i < all->bins.count; i++) {
        const struct score_bin *bin = &all->bins.items[i];
        passed += bin->weight;
        weight += value_of(bin->weight);
        predicted += value_of(bin->weight) * logistic(logit_of(all, bin), 0).probability;
        observed += bin->label ? value_of(bin->weight) : 0;
        bool tied = i + 1 < all->bins.count && bin[1].rank == bin->rank;
        if (weight > 0 && !tied &&
            passed >= metrics->sums[SUM_WEIGHT] / PARTS * MIN(json_array_size(points) + 1, PARTS)) {
            json_array_append_new(points, json_pack("[ff]", predicted / weight, observed / weight));
            weight = predicted = observed = 0;
        }
    }
    return points;
}

json_t *metrics_cumulative(const struct metrics *metrics)
{
    const struct histogram *all = &metrics->all;
    json_t *points = json_array();
    exact_sum passed = 0;
    double drawn = 0;
    for (size_t i = 0; i < all->bins.count && drawn < 0.99; i++) {
        passed += all->bins.items[i].weight;
        double share = value_of(passed) / value_of(metrics->sums[SUM_WEIGHT]);
        if (share >= fmin(drawn + 0.01, 0.99)) {
            json_array_append_new(
                points, json_pack("[ff]", (double)logit_of(all, &all->bins.items[i]), share));
            drawn = share;
        }
    }
    return points;
}

void metrics_close(struct metrics *metrics)
{
    free(metrics->all.bins.items);
    free(metrics->grouped.bins.items);
    *metrics = (struct metrics){0};
}
