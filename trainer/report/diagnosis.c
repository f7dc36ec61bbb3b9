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
static const double CHANCE_RECALL_FACTOR = 1.2;
static const double RISEN_LOSS_FACTOR = 1.5;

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
    bool is_log_loss; /* of one head, and so on a known scale */
    const char *data; /* that `figures` are of */
    struct figures figures;
    bool is_worse_than_base_rate;
    bool is_chance;
    bool is_miscalibrated;
    bool is_worse_than_mean;
    bool recalls_by_chance;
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

/* The weights of examples scale the loss, as a head's loss_weight does. */
static bool trains_on_log_loss(const struct model *model)
{
    bool is_plain =
        model->heads.count == 1 && model_first_binary_head(model) && !model->features->weighted;
    for (size_t n = 0; n < model->graph.nodes.count; n++) {
        const struct node *node = &model->graph.nodes.items[n];
        is_plain &= !node->operation->is_loss || node->factor == 1;
    }
    return is_plain;
}

static const struct quality *choose_quality(const struct summary *summary, const char **data)
{
    if (summary->test.examples > 0) {
        *data = "--test";
        return &summary->test;
    }
    *data = summary->dev.examples > 0 ? "--dev" : "the latest examples";
    return summary->dev.examples > 0 ? &summary->dev : &summary->progressive;
}

/* A figure of another type of head is 0 or NaN, and passes none of the first tests. */
static void weigh_head(struct evidence *evidence)
{
    const struct figures *figures = &evidence->figures;
    double examples = (double)figures->examples;
    double rate = figures->base_rate;
    if (fmin(rate, 1 - rate) * examples >= EXAMPLES_OF_EACH_LABEL_MIN) {
        evidence->is_worse_than_base_rate = figures->logloss >= entropy(rate);
        evidence->is_chance = figures->auc < CHANCE_AUC_MAX;
        evidence->is_miscalibrated =
            figures->calibration > CALIBRATION_MAX || figures->calibration < 1 / CALIBRATION_MAX;
    }
    if (figures->label_deviation > 0 && examples >= 2 * EXAMPLES_OF_EACH_LABEL_MIN) {
        evidence->is_worse_than_mean = figures->rmse >= figures->label_deviation;
    }
    double chance = figures->chance_recall;
    if (chance <= 0.5 && chance * examples >= EXAMPLES_OF_EACH_LABEL_MIN) {
        evidence->recalls_by_chance = figures->recall < CHANCE_RECALL_FACTOR * chance;
    }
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
    const struct figures *figures = &evidence->figures;
    if (evidence->is_worse_than_base_rate) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "its loss of %.4f is no better than the base rate's %.4f",
                    figures->logloss, entropy(figures->base_rate));
    }
    if (evidence->is_chance) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "its AUC is %.3f, where guessing gives 0.5", figures->auc);
    }
    if (evidence->is_miscalibrated) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "it predicts %.2g times as many positives as there are",
                    figures->calibration);
    }
    if (evidence->is_worse_than_mean) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "its RMSE of %.4g is no better than the mean's %.4g",
                    figures->rmse, figures->label_deviation);
    }
    if (evidence->recalls_by_chance) {
        add_symptom(text, capacity, evidence->data);
        text_append(text, capacity, "its recall is %.3f, where guessing gives %.3f",
                    figures->recall, figures->chance_recall);
    }
}

static bool loss_has_risen(const struct evidence *evidence)
{
    return evidence->last_loss > RISEN_LOSS_FACTOR * evidence->first_loss;
}

static void describe_loss(const struct evidence *evidence, char *text, size_t capacity)
{
    if (evidence->is_log_loss && evidence->last_loss > entropy(0.5) + 0.001) {
        text_format(text, capacity, "its training loss ends at %.4f, above any base rate's",
                    evidence->last_loss);
    } else if (!evidence->is_log_loss && loss_has_risen(evidence)) {
        text_format(text, capacity, "its training loss has risen from %.4g to %.4g",
                    evidence->first_loss, evidence->last_loss);
    }
}

/* A sum of several losses, or a loss of another kind, can be compared only with itself. */
static enum cause find_cause_without_scale(const struct evidence *evidence, const struct job *job)
{
    if (loss_has_risen(evidence)) {
        return CAUSE_HIGH_RATE;
    }
    bool may_overfit = job->training.epochs > 1 && job->evaluation.early_stop == UNSET;
    if (may_overfit && evidence->last_loss < 0.5 * evidence->first_loss) {
        return CAUSE_OVERFITTING;
    }
    return evidence->is_miscalibrated || evidence->figures.auc < 1 - CHANCE_AUC_MAX
               ? CAUSE_LABELS
               : CAUSE_FEATURES;
}

/* The cause that the losses point to, in any mode. */
static enum cause find_cause(const struct evidence *evidence, const struct job *job)
{
    if (!evidence->is_log_loss) {
        return find_cause_without_scale(evidence, job);
    }
    bool fits_training_data = evidence->last_loss < 0.75 * evidence->figures.logloss;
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
        evidence->figures.auc < 1 - CHANCE_AUC_MAX) {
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

/* Returns whether there are any symptoms. */
static bool warn(const char *subject, const char *symptoms, const struct evidence *evidence,
                 const struct summary *summary, const struct job *job)
{
    if (*symptoms) {
        char cause[ERROR_MESSAGE_BYTES / 2];
        describe_cause(evidence, summary, job, cause, sizeof cause);
        log_warning("%s looks useless: %s. Likely cause: %s", subject, symptoms, cause);
    }
    return *symptoms != '\0';
}

void diagnosis_warn(const struct summary *summary, const struct curve *curve,
                    const struct model *model, const struct job *job)
{
    /* Outside sync mode a step is one batch of every trainer. */
    if (summary->steps * job->optimizer.batches_per_step < STEPS_MIN) {
        return;
    }
    size_t tenth = howmany(curve->count, 10);
    struct evidence shared = {.first_loss = mean_loss(curve->points, tenth),
                              .last_loss = mean_loss(curve->points + curve->count - tenth, tenth),
                              .is_log_loss = trains_on_log_loss(model)};
    const struct quality *quality = choose_quality(summary, &shared.data);
    shared.figures = quality->main.figures;
    bool has_warned = false;
    for (size_t h = 0; h < MAX(quality->head_count, 1); h++) {
        struct evidence evidence = shared;
        evidence.figures = quality_head(quality, h)->figures;
        weigh_head(&evidence);
        char symptoms[ERROR_MESSAGE_BYTES / 2] = "";
        describe_symptoms(&evidence, symptoms, sizeof symptoms);
        char subject[2 * NAME_BYTES] = "the model";
        if (model->heads.count > 1) {
            text_format(subject, sizeof subject, "the head %s",
                        quality->head_count ? quality->heads[h].name
                                            : model_main_head(model)->name);
        }
        has_warned |= warn(subject, symptoms, &evidence, summary, job);
    }
    if (!has_warned) {
        char symptoms[ERROR_MESSAGE_BYTES / 2] = "";
        describe_loss(&shared, symptoms, sizeof symptoms);
        warn("the model", symptoms, &shared, summary, job);
    }
}
