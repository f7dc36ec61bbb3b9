/* The interval of the AUC is DeLong's. A positive's placement is the share of the negatives that a
 * model scores below it, and a negative's the share of the positives above it. A model's AUC is the
 * mean placement on either side. So the difference of two AUCs varies as the mean difference of
 * their placements does, summed over the two sides.
 *
 * The differences themselves are of all examples. Only that variance comes from a uniform sample
 * of each side, which is the whole side until it is full. */
#include "trainer/eval/paired.h"

#include "common/model/backend/logistic.h"

static const double DEVIATIONS_95 = 1.959963984540054;

/* What an example's squared deviation counts for, in the variance of a weighted sum. */
static double variance_weight(const struct paired *paired, double weight)
{
    return paired->counts_views ? weight : weight * weight;
}

static double independent_count(const struct paired *paired, const struct paired_side *side)
{
    return paired->counts_views ? side->weight : (double)side->count;
}

static bool add_side(struct paired *paired, const float logits[2], bool positive, double weight,
                     struct error *error)
{
    if (weight == 0) {
        return true;
    }
    for (size_t m = 0; m < 2; m++) {
        TRY(metrics_add_outcome(&paired->metrics[m], logits[m], positive, weight, NULL, error));
    }
    double gap = (double)logistic(logits[0], positive).loss - logistic(logits[1], positive).loss;
    paired->loss_moments[0] += variance_weight(paired, weight);
    paired->loss_moments[1] += variance_weight(paired, weight) * gap;
    paired->loss_moments[2] += variance_weight(paired, weight) * gap * gap;

    struct paired_side *side = &paired->sides[positive];
    struct pair pair = {{logits[0], logits[1]}, (float)weight};
    side->count++;
    side->weight += weight;
    if (side->sample.count < paired->sample_max) {
        return ARRAY_PUSH(&side->sample, pair, error);
    }
    uint64_t place = random_next(&paired->random) % side->count;
    if (place < side->sample.count) {
        side->sample.items[place] = pair;
    }
    return true;
}

bool paired_add(struct paired *paired, const float logits[2], float label, double weight,
                struct error *error)
{
    paired->examples++;
    TRY(add_side(paired, logits, true, weight * label, error));
    return add_side(paired, logits, false, weight * (1.0 - label), error);
}

/* One model's scores of one side, ascending. A last one, of infinity, has all the weight below. */
struct step {
    float logit;
    double weight_below;
};

static int compare_steps(const void *a, const void *b)
{
    float left = ((const struct step *)a)->logit;
    float right = ((const struct step *)b)->logit;
    return (left > right) - (left < right);
}

static void list_steps(struct step *steps, const struct paired_side *side, size_t model)
{
    size_t count = side->sample.count;
    for (size_t i = 0; i < count; i++) {
        steps[i] = (struct step){side->sample.items[i].logits[model], side->sample.items[i].weight};
    }
    qsort(steps, count, sizeof *steps, compare_steps);
    steps[count] = (struct step){INFINITY, 0};
    double below = 0;
    for (size_t i = 0; i <= count; i++) {
        double own = steps[i].weight_below;
        steps[i].weight_below = below;
        below += own;
    }
}

static double share_below(const struct step *steps, size_t count, float logit)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (steps[middle].logit < logit) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return steps[low].weight_below / steps[count].weight_below;
}

/* A tie counts as half. */
static double placement(const struct step *steps, size_t count, float logit)
{
    return (share_below(steps, count, logit) +
            share_below(steps, count, nextafterf(logit, INFINITY))) /
           2;
}

/* Of the weighted mean of the gaps, which are those of a side's sample. */
static double variance_of_mean(const struct paired *paired, const struct paired_side *side,
                               const double *gaps)
{
    const struct pair *pairs = side->sample.items;
    double weight = 0;
    double sum = 0;
    for (size_t i = 0; i < side->sample.count; i++) {
        weight += pairs[i].weight;
        sum += pairs[i].weight * gaps[i];
    }
    double squares = 0;
    for (size_t i = 0; i < side->sample.count; i++) {
        squares += variance_weight(paired, pairs[i].weight) * pow(gaps[i] - sum / weight, 2);
    }
    double count = independent_count(paired, side);
    double sampled = (double)side->sample.count / (double)side->count;
    return count > 1 ? squares / (weight * weight) * sampled * count / (count - 1) : NAN;
}

static bool add_auc_variance(const struct paired *paired, bool positive, double *variance,
                             struct error *error)
{
    const struct paired_side *side = &paired->sides[positive];
    const struct paired_side *other = &paired->sides[!positive];
    struct step *steps = allocate(other->sample.count + 1, sizeof *steps, error);
    double *gaps = allocate(side->sample.count, sizeof *gaps, error);
    bool ok = steps && gaps;
    for (size_t m = 0; ok && m < 2; m++) {
        list_steps(steps, other, m);
        for (size_t i = 0; i < side->sample.count; i++) {
            float logit = side->sample.items[i].logits[m];
            gaps[i] = placement(steps, other->sample.count, logit) - gaps[i];
        }
    }
    *variance += ok ? variance_of_mean(paired, side, gaps) : 0;
    free(steps);
    free(gaps);
    return ok;
}

static double loss_variance(const struct paired *paired, double mean)
{
    const struct paired_side *sides = paired->sides;
    const double *moments = paired->loss_moments;
    double squares = fmax(moments[2] - 2 * mean * moments[1] + mean * mean * moments[0], 0);
    double weight = sides[0].weight + sides[1].weight;
    double count = independent_count(paired, &sides[0]) + independent_count(paired, &sides[1]);
    return count > 1 ? squares / (weight * weight) * count / (count - 1) : NAN;
}

static struct difference difference_of(double value, double variance)
{
    double margin = DEVIATIONS_95 * sqrt(variance);
    return (struct difference){value, value - margin, value + margin};
}

bool paired_conclude(struct paired *paired, struct difference *auc, struct difference *logloss,
                     struct error *error)
{
    struct figures figures[2];
    for (size_t m = 0; m < 2; m++) {
        TRY(metrics_figures(&paired->metrics[m], METRIC_AUC, &figures[m], error));
    }
    double variance = 0;
    if (paired->sides[0].count > 0 && paired->sides[1].count > 0) {
        TRY(add_auc_variance(paired, false, &variance, error));
        TRY(add_auc_variance(paired, true, &variance, error));
    }
    *auc = difference_of(figures[0].auc - figures[1].auc, variance);
    double gap = figures[0].logloss - figures[1].logloss;
    *logloss = difference_of(gap, loss_variance(paired, gap));
    return true;
}

void paired_close(struct paired *paired)
{
    for (size_t i = 0; i < 2; i++) {
        metrics_close(&paired->metrics[i]);
        free(paired->sides[i].sample.items);
    }
}
