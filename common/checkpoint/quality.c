#include "common/checkpoint/quality.h"

#include <inttypes.h>
#include <math.h>

#include "common/base/json.h"
#include "common/base/text.h"

#define FIGURE(field) .key = #field, .offset = offsetof(struct figures, field)

static const struct {
    const char *key;
    size_t offset;
    enum metric lead;
    bool is_error; /* lower is better */
} METRICS[] = {
    [METRIC_AUC] = {FIGURE(auc), METRIC_AUC},
    [METRIC_LOGLOSS] = {FIGURE(logloss), METRIC_AUC, .is_error = true},
    [METRIC_ACCURACY] = {FIGURE(accuracy), METRIC_AUC},
    [METRIC_GROUP_AUC] = {FIGURE(group_auc), METRIC_AUC},
    [METRIC_RMSE] = {FIGURE(rmse), METRIC_RMSE, .is_error = true},
    [METRIC_MAE] = {FIGURE(mae), METRIC_RMSE, .is_error = true},
    [METRIC_RECALL] = {FIGURE(recall), METRIC_RECALL},
};

const char *metric_key(enum metric metric)
{
    return METRICS[metric].key;
}

enum metric metric_lead(enum metric metric)
{
    return METRICS[metric].lead;
}

double figures_at(const struct figures *figures, enum metric metric)
{
    return *(const double *)(const void *)((const char *)figures + METRICS[metric].offset);
}

/* ---- JSON ---- */

json_t *figures_to_json(const struct figures *figures, enum metric lead)
{
    json_t *object = json_pack("{sI}", "examples", (json_int_t)figures->examples);
    if (lead == METRIC_RMSE) {
        json_object_set_new(object, "rmse", json_figure(figures->rmse));
        json_object_set_new(object, "mae", json_figure(figures->mae));
    } else if (lead == METRIC_RECALL) {
        json_object_set_new(object, "recall", json_figure(figures->recall));
        json_object_set_new(object, "chance_recall", json_figure(figures->chance_recall));
        json_object_set_new(object, "k", json_integer(RECALL_K));
        json_object_set_new(object, "batch", json_integer(EVALUATION_BATCH));
    } else {
        json_object_set_new(object, "auc", json_figure(figures->auc));
        json_object_set_new(object, "logloss", json_figure(figures->logloss));
        json_object_set_new(object, "accuracy", json_figure(figures->accuracy));
        json_object_set_new(object, "calibration", json_figure(figures->calibration));
    }
    if (!isnan(figures->group_auc)) {
        json_object_set_new(object, "group_auc", json_figure(figures->group_auc));
    }
    return object;
}

static struct head_quality head_from_json(const char *name, const json_t *object)
{
    struct head_quality head = {
        .lead = json_object_get(object, "rmse")     ? METRIC_RMSE
                : json_object_get(object, "recall") ? METRIC_RECALL
                                                    : METRIC_AUC,
        .figures = {.examples = json_count_at(object, "examples"),
                    .auc = json_figure_at(object, "auc"),
                    .logloss = json_figure_at(object, "logloss"),
                    .accuracy = json_figure_at(object, "accuracy"),
                    .calibration = json_figure_at(object, "calibration"),
                    .group_auc = json_figure_at(object, "group_auc"),
                    .rmse = json_figure_at(object, "rmse"),
                    .mae = json_figure_at(object, "mae"),
                    .recall = json_figure_at(object, "recall"),
                    .chance_recall = json_figure_at(object, "chance_recall")}};
    text_format(head.name, sizeof head.name, "%s", name);
    text_make_printable(head.name);
    return head;
}

/* A binary head's keys are always there, if only as nulls. */
json_t *quality_to_json(const struct quality *quality)
{
    json_t *object = figures_to_json(&quality->main.figures, METRIC_AUC);
    json_object_update_new(object, figures_to_json(&quality->main.figures, quality->main.lead));
    json_object_set_new(object, "examples", json_integer((json_int_t)quality->examples));
    json_object_set_new(object, "bad_lines", json_integer((json_int_t)quality->bad_lines));
    if (quality->head_count > 0) {
        json_t *heads = json_object();
        for (size_t h = 0; h < quality->head_count; h++) {
            const struct head_quality *head = &quality->heads[h];
            json_object_set_new(heads, head->name, figures_to_json(&head->figures, head->lead));
        }
        json_object_set_new(object, "heads", heads);
    }
    return object;
}

static const struct head_quality *first_with(const struct quality *quality, enum metric metric)
{
    for (size_t h = 0; h < quality->head_count; h++) {
        if (quality->heads[h].lead == metric_lead(metric)) {
            return &quality->heads[h];
        }
    }
    return quality->main.lead == metric_lead(metric) ? &quality->main : NULL;
}

struct quality quality_from_json(const json_t *object)
{
    struct quality quality = {.examples = json_count_at(object, "examples"),
                              .bad_lines = json_count_at(object, "bad_lines"),
                              .main = head_from_json("", object)};
    json_t *heads = json_object_get(object, "heads");
    for (void *at = json_object_iter(heads); at && quality.head_count < HEADS_MAX;
         at = json_object_iter_next(heads, at)) {
        quality.heads[quality.head_count++] =
            head_from_json(json_object_iter_key(at), json_object_iter_value(at));
    }
    const struct head_quality *main = first_with(&quality, quality.main.lead);
    if (main && main != &quality.main) {
        memcpy(quality.main.name, main->name, sizeof main->name);
    }
    return quality;
}

const struct head_quality *quality_find_head(const struct quality *quality, const char *name)
{
    for (size_t h = 0; h < quality->head_count; h++) {
        if (strcmp(quality->heads[h].name, name) == 0) {
            return &quality->heads[h];
        }
    }
    return NULL;
}

/* ---- Text ---- */

static void add_figure(struct quality_text *out, const char *prefix,
                       const struct head_quality *head, enum metric metric)
{
    text_append(out->text, sizeof out->text, " %s%s=%.4f", prefix, metric_key(metric),
                figures_at(&head->figures, metric));
}

static void add_pair(struct quality_text *out, const char *prefix, const struct head_quality *head)
{
    add_figure(out, prefix, head, head->lead);
    if (head->lead != METRIC_RECALL) {
        add_figure(out, prefix, head, head->lead == METRIC_AUC ? METRIC_LOGLOSS : METRIC_MAE);
    }
}

static void add_head(struct quality_text *out, const char *prefix, const struct head_quality *head)
{
    add_pair(out, prefix, head);
    if (head->lead != METRIC_AUC) {
        return;
    }
    if (!*prefix) {
        add_figure(out, prefix, head, METRIC_ACCURACY);
    }
    text_append(out->text, sizeof out->text, " %scalibration=%.3f", prefix,
                head->figures.calibration);
    if (!isnan(head->figures.group_auc)) {
        add_figure(out, prefix, head, METRIC_GROUP_AUC);
    }
}

static void add_other_heads(struct quality_text *out, const struct quality *quality,
                            const char *prefix, bool is_brief)
{
    for (size_t h = 0; h < quality->head_count; h++) {
        const struct head_quality *head = &quality->heads[h];
        char own[2 * NAME_BYTES];
        text_format(own, sizeof own, "%s%s.", prefix, head->name);
        if (strcmp(head->name, quality->main.name) == 0) {
            continue;
        }
        if (is_brief) {
            add_figure(out, own, head, head->lead);
        } else {
            add_head(out, own, head);
        }
    }
}

struct quality_text quality_describe(const struct quality *quality)
{
    struct quality_text out;
    text_format(out.text, sizeof out.text, "examples=%" PRIu64, quality->examples);
    add_head(&out, "", &quality->main);
    add_other_heads(&out, quality, "", false);
    return out;
}

struct quality_text quality_describe_briefly(const struct quality *quality, const char *prefix)
{
    struct quality_text out = {""};
    add_pair(&out, prefix, &quality->main);
    add_other_heads(&out, quality, prefix, true);
    return out;
}

/* ---- Ranking ---- */

struct criterion quality_criterion(const struct quality *quality,
                                   const struct evaluation_settings *settings)
{
    enum metric metric = (enum metric)settings->metric;
    const struct head_quality *head = &quality->main;
    if (settings->metric_head) {
        head = quality_find_head(quality, settings->metric_head);
    } else if (settings->metric_given) {
        head = first_with(quality, metric);
    }
    if (head && !settings->metric_given) {
        metric = head->lead;
    }
    return (struct criterion){head && head->lead == metric_lead(metric) ? head : NULL, metric};
}

double quality_score(const struct quality *quality, const struct evaluation_settings *settings)
{
    struct criterion criterion = quality_criterion(quality, settings);
    double figure = criterion.head ? figures_at(&criterion.head->figures, criterion.metric) : NAN;
    if (quality->examples == 0 || isnan(figure)) {
        return -INFINITY;
    }
    return METRICS[criterion.metric].is_error ? -figure : figure;
}
