#include "trainer/eval/evaluate.h"

#include <math.h>

#include "common/base/log.h"
#include "trainer/eval/scoring.h"

static bool add_to_metrics(void *context, const float *values, const struct batch *batch,
                           struct error *error)
{
    return model_metrics_add(context, values, batch, error);
}

bool evaluate_share(const struct setup *setup, const struct data_files *files, struct shard share,
                    struct client *client, const struct deadline *deadline,
                    struct model_metrics *metrics, struct error *error)
{
    /* --dev is read again and again, so its bad lines are not saved. */
    struct bad_lines bad_lines = {setup->bad_lines->limit,
                                  .path = files == &setup->dev ? NULL : setup->bad_lines->path};
    struct outputs outputs = {0};
    struct scoring scoring = {&setup->model, &outputs,       files,   FOR_TESTING,
                              &bad_lines,    add_to_metrics, metrics, .share = share};
    bool ok = model_metrics_list_outputs(&setup->model, &outputs, error) &&
              score_files(&scoring, client, deadline, error);
    free(outputs.items);
    metrics->bad_lines += bad_lines.count;
    return ok;
}

static void warn_of_undefined(const struct head_quality *head, bool names_head, bool has_groups,
                              const char *option)
{
    char subject[2 * NAME_BYTES] = "";
    if (names_head) {
        text_format(subject, sizeof subject, "head %s: ", head->name);
    }
    if (head->figures.examples == 0) {
        log_warning("%sno example of %s has a label, so there are no figures", subject, option);
    } else if (head->lead == METRIC_AUC && isnan(head->figures.auc)) {
        log_warning("%severy example of %s has the same label, so there is no AUC", subject,
                    option);
    } else if (head->lead == METRIC_AUC && has_groups && isnan(head->figures.group_auc)) {
        log_warning("%sno group of %s has both labels, so there is no group AUC", subject, option);
    }
}

bool evaluate_conclude(const struct bad_limit *limit, const char *option,
                       struct model_metrics *metrics, struct quality *quality, struct error *error)
{
    if (!bad_limit_check(limit, metrics->bad_lines, metrics->examples, true, error) ||
        !model_metrics_quality(metrics, quality, error)) {
        return FAIL_WITHIN(error, "%s", option);
    }
    if (metrics->examples == 0) {
        return FAIL(error, STATUS_INVALID, "%s holds no examples", option);
    }
    for (size_t h = 0; h < MAX(quality->head_count, 1); h++) {
        warn_of_undefined(quality_head(quality, h), quality->head_count > 0,
                          metrics->model->features->group != NULL, option);
    }
    return true;
}

/* An option that was given and goes by a binary head's figures, or NULL. */
static const char *option_of_binary_head(const struct evaluation_settings *settings)
{
    return settings->min_auc > 0           ? "--min-auc"
           : settings->min_calibration > 0 ? "--min-calibration"
           : settings->max_calibration > 0 ? "--max-calibration"
           : settings->group_by            ? "--group-by"
                                           : NULL;
}

bool evaluate_check_options(const struct evaluation_settings *settings, const struct model *model,
                            struct error *error)
{
    if (!model_first_binary_head(model) && option_of_binary_head(settings)) {
        return FAIL(error, STATUS_INVALID, "%s needs a binary head, and the model has none",
                    option_of_binary_head(settings));
    }
    return true;
}

bool evaluate_pass_gates(const struct evaluation_settings *gates, const struct figures *test,
                         struct error *error)
{
    if (gates->min_auc > 0 && !(test->auc >= gates->min_auc)) {
        return FAIL(error, STATUS_REFUSED,
                    "the model is rejected: its test AUC is %.6g, and --min-auc is %g", test->auc,
                    gates->min_auc);
    }
    bool low = gates->min_calibration > 0 && !(test->calibration >= gates->min_calibration);
    bool high = gates->max_calibration > 0 && !(test->calibration <= gates->max_calibration);
    if (low || high) {
        return FAIL(error, STATUS_REFUSED,
                    "the model is rejected: its calibration is %.6g, and --%s-calibration is %g",
                    test->calibration, low ? "min" : "max",
                    low ? gates->min_calibration : gates->max_calibration);
    }
    return true;
}
