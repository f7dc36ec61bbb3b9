#include "trainer/report/diagnosis.h"

#include <inttypes.h>
#include <math.h>

#include "common/base/log.h"

enum {
    /* With less than these, a poor figure is to be expected or may be chance. */
    STEPS_MIN = 20,
    EXAMPLES_OF_EACH_LABEL_MIN = 30,

    STALE_UPDATES = 8,
};

static const double CHANCE_AUC_MAX = 0.55;
static const double CALIBRATION_MAX = 1.5; /* and its inverse is the least */

enum cause {
    CAUSE_HIGH_RATE,
    CAUSE_OVERFITTING,
    CAUSE_LITTLE_TRAINING,
    CAUSE_LABELS,
    CAUSE_FEATURES,
};

struct evidence {
    double first_loss; /* of training, over its first and last tenth */
    double last_loss;
    const char *data; /* that `quality` is of */
    struct quality quality;
    bool is_worse_than_base_rate;
    bool is_chance;
    bool is_miscalibrated;
};

static double mean_loss(const struct curve_point *points, size_t count)
{
    double loss = 0;
    double examples = 0;
    for (size_t i = 0; i < count; i++) {
        loss += points[i].loss;
        examples += points[i].examples;
    }
    return loss / examples;
}

/* The loss of a model that predicts the base rate for every example. */
static double entropy(double rate)
{
    return -rate * log(rate) - (1 - rate) * log1p(-rate);
}

static struct evidence gather(const struct summary *summary, const struct curve *curve)
{
    size_t tenth = howmany(curve->count, 10);
    struct evidence evidence = {.first_loss = mean_loss(curve->points, tenth),
                                .last_loss = mean_loss(curve->points + curve->count - tenth, tenth),
                                .data = "the latest examples",
                                .quality = summary->progressive};
    if (summary->test.examples > 0) {
        evidence.data = "--test";
        evidence.quality = summary->test;
    } else if (summary->dev.examples > 0) {
        evidence.data = "--dev";
        evidence.quality = summary->dev;
    }
    const struct quality *quality = &evidence.quality;
    double rate = quality->base_rate;
    if (fmin(rate, 1 - rate) * (double)quality->examples >= EXAMPLES_OF_EACH_LABEL_MIN) {
        evidence.is_worse_than_base_rate = quality->logloss >= entropy(rate);
        evidence.is_chance = quality->auc < CHANCE_AUC_MAX;
        evidence.is_miscalibrated =
            quality->calibration > CALIBRATION_MAX || quality->calibration < 1 / CALIBRATION_MAX;
    }
    return evidence;
}

static void add_symptom(char *text, size_t capacity, const char *data)
{
    if (*text) {
        text_append(text, capacity, ", and ");
    } else {
        text_format(text, capacity, "on %s, ", data);
    }
}

static void describe_symptoms(const struct evidence *evidence, char *text, size_t capacity)
{
    const struct quality *quality = &evidence->quality;
    if (evidence->is_worse_than_base_rate) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "its loss of %.4f is no better than the base rate's %.4f",
                    quality->logloss, entropy(quality->base_rate));
    }
    if (evidence->is_chance) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "its AUC is %.3f, where guessing gives 0.5", quality->auc);
    }
    if (evidence->is_miscalibrated) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "it predicts %.2g times as many positives as there are",
                    quality->calibration);
    }
    if (!*text && evidence->last_loss > entropy(0.5) + 0.001) {
        text_format(text, capacity, "its training loss ends at %.4f, above any base rate's",
                    evidence->last_loss);
    }
}

/* The cause that the losses point to, in any mode. */
static enum cause find_cause(const struct evidence *evidence, const struct job *job)
{
    bool fits_training_data = evidence->last_loss < 0.75 * evidence->quality.logloss;
    if (evidence->last_loss > MAX(evidence->first_loss, entropy(0.5)) ||
        evidence->first_loss > 2 * entropy(0.5)) {
        return CAUSE_HIGH_RATE;
    }
    if (fits_training_data && job->training.epochs > 1) {
        return CAUSE_OVERFITTING;
    }
    if (evidence->last_loss > 0.95 * entropy(0.5) && evidence->is_miscalibrated) {
        return CAUSE_LITTLE_TRAINING;
    }
    if (evidence->is_miscalibrated || fits_training_data ||
        evidence->quality.auc < 1 - CHANCE_AUC_MAX) {
        return CAUSE_LABELS;
    }
    return CAUSE_FEATURES;
}

static void name_cause(enum cause cause, const struct evidence *evidence, char *text,
                       size_t capacity)
{
    switch (cause) {
    case CAUSE_HIGH_RATE:
        text_format(text, capacity, "too high a learning rate; try a lower --lr or --sparse-lr");
        break;
    case CAUSE_OVERFITTING:
        text_format(
            text, capacity,
            "overfitting, as the training loss is %.4f; try fewer --epochs, or --early-stop",
            evidence->last_loss);
        break;
    case CAUSE_LITTLE_TRAINING:
        text_format(text, capacity, "too little training; try a higher --lr, or more --epochs");
        break;
    case CAUSE_LABELS:
        text_format(text, capacity,
                    "labels that differ between the training data and %s, or training data that is "
                    "sorted by label",
                    evidence->data);
        break;
    case CAUSE_FEATURES:
        text_format(text, capacity,
                    "features that say little about the label, or too little training; sounder "
                    "inspect shows how the columns are read");
        break;
    }
}

/* Staleness can look like any cause but overfitting. Under staleness control, though, healthy jobs
 * have as much of it, so there it comes second. */
static void describe_cause(const struct evidence *evidence, const struct summary *summary,
                           const struct job *job, char *text, size_t capacity)
{
    const struct cluster_settings *cluster = &job->cluster;
    if (cluster->mode == MODE_ASYNC && job->communicator.fake_rpc) {
        text_format(text, capacity, "--fake-rpc, which sends no gradient");
        return;
    }
    enum cause cause = find_cause(evidence, job);
    name_cause(cause, evidence, text, capacity);
    if (cause == CAUSE_OVERFITTING) {
        return;
    }
    uint64_t staleness = summary->digest.staleness.median;
    if (staleness >= STALE_UPDATES && cluster->staleness_control == STALENESS_CONTROL_NONE) {
        text_format(text, capacity,
                    "stale gradients (by %" PRIu64
                    " updates at the median); use --staleness-control auto, or fewer trainers",
                    staleness);
    } else if (staleness >= STALE_UPDATES) {
        text_append(text, capacity,
                    ". Or stale gradients (by %" PRIu64
                    " updates at the median); try fewer trainers or threads, or --mode sync",
                    staleness);
    } else if (cluster->mode == MODE_GEO && cluster->trainers > 1) {
        text_append(text, capacity,
                    ". Or too few pushes; try a lower --geo-steps, or fewer trainers");
    }
}

void diagnosis_warn(const struct summary *summary, const struct curve *curve, const struct job *job)
{
    /* Outside sync mode a step is one batch of every trainer. */
    if (summary->steps * job->optimizer.batches_per_step < STEPS_MIN) {
        return;
    }
    struct evidence evidence = gather(summary, curve);
    char symptoms[ERROR_MESSAGE_BYTES / 2] = "";
    describe_symptoms(&evidence, symptoms, sizeof symptoms);
    if (*symptoms) {
        char cause[ERROR_MESSAGE_BYTES / 2];
        describe_cause(&evidence, summary, job, cause, sizeof cause);
        log_warning("the model looks useless: %s. Likely cause: %s", symptoms, cause);
    }
}
