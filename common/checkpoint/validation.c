#include "common/checkpoint/validation.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "common/base/json.h"
#include "common/base/text.h"

json_t *quality_to_json(const struct quality *quality)
{
    json_t *object =
        json_pack("{sIsosososo}", "examples", (json_int_t)quality->examples, "auc",
                  json_figure(quality->auc), "logloss", json_figure(quality->logloss), "accuracy",
                  json_figure(quality->accuracy), "calibration", json_figure(quality->calibration));
    if (!isnan(quality->group_auc)) {
        json_object_set_new(object, "group_auc", json_figure(quality->group_auc));
    }
    json_object_set_new(object, "bad_lines", json_integer((json_int_t)quality->bad_lines));
    return object;
}

struct quality quality_from_json(const json_t *object)
{
    return (struct quality){.examples = json_count_at(object, "examples"),
                            .bad_lines = json_count_at(object, "bad_lines"),
                            .auc = json_figure_at(object, "auc"),
                            .logloss = json_figure_at(object, "logloss"),
                            .accuracy = json_figure_at(object, "accuracy"),
                            .calibration = json_figure_at(object, "calibration"),
                            .group_auc = json_figure_at(object, "group_auc")};
}

struct quality_text quality_describe(const struct quality *quality)
{
    struct quality_text out;
    text_format(out.text, sizeof out.text,
                "examples=%" PRIu64 " auc=%.4f logloss=%.4f accuracy=%.4f calibration=%.3f",
                quality->examples, quality->auc, quality->logloss, quality->accuracy,
                quality->calibration);
    if (!isnan(quality->group_auc)) {
        text_append(out.text, sizeof out.text, " group_auc=%.4f", quality->group_auc);
    }
    return out;
}

double quality_score(const struct quality *quality, enum metric metric)
{
    const double scores[] = {[METRIC_AUC] = quality->auc,
                             [METRIC_LOGLOSS] = -quality->logloss,
                             [METRIC_ACCURACY] = quality->accuracy,
                             [METRIC_GROUP_AUC] = quality->group_auc};
    return quality->examples == 0 || isnan(scores[metric]) ? -INFINITY : scores[metric];
}

bool validation_add(struct validation *validation, struct evaluation evaluation, enum metric metric)
{
    if (validation->history_count == HISTORY_MAX) {
        validation->history_count /= 2;
        for (size_t i = 0; i < validation->history_count; i++) {
            validation->history[i] = validation->history[2 * i + 1];
        }
    }
    validation->history[validation->history_count++] = evaluation;
    bool improves =
        validation->evaluations++ == 0 || quality_score(&evaluation.quality, metric) >
                                              quality_score(&validation->best.quality, metric);
    validation->best = improves ? evaluation : validation->best;
    validation->misses = improves ? 0 : validation->misses + 1;
    validation->decays += !improves;
    return improves;
}

struct evaluation validation_latest(const struct validation *validation)
{
    return validation->history_count ? validation->history[validation->history_count - 1]
                                     : (struct evaluation){0};
}

bool validation_stops(const struct validation *validation,
                      const struct evaluation_settings *settings)
{
    return validation->misses >= settings->early_stop;
}

double validation_rate_scale(const struct validation *validation,
                             const struct optimizer_settings *optimizer)
{
    return optimizer->lr_schedule == SCHEDULE_PLATEAU
               ? pow(optimizer->lr_decay_rate, (double)validation->decays)
               : 1;
}

static json_t *evaluation_to_json(const struct evaluation *evaluation)
{
    json_t *object = json_pack("{sIsI}", "step", (json_int_t)evaluation->step, "trained_examples",
                               (json_int_t)evaluation->trained_examples);
    json_object_update_new(object, quality_to_json(&evaluation->quality));
    return object;
}

static struct evaluation evaluation_from_json(const json_t *object)
{
    return (struct evaluation){json_count_at(object, "step"),
                               json_count_at(object, "trained_examples"),
                               quality_from_json(object)};
}

json_t *validation_to_json(const struct validation *validation)
{
    json_t *history = json_array();
    for (size_t i = 0; i < validation->history_count; i++) {
        json_array_append_new(history, evaluation_to_json(&validation->history[i]));
    }
    return json_pack("{sIsIsIsIsoso}", "evaluations", (json_int_t)validation->evaluations, "misses",
                     (json_int_t)validation->misses, "decays", (json_int_t)validation->decays,
                     "best_id", (json_int_t)validation->best_id, "best",
                     evaluation_to_json(&validation->best), "history", history);
}

void validation_from_json(struct validation *validation, const json_t *object)
{
    const json_t *history = json_object_get(object, "history");
    validation->evaluations = json_count_at(object, "evaluations");
    validation->misses = json_count_at(object, "misses");
    validation->decays = json_count_at(object, "decays");
    validation->best_id = json_count_at(object, "best_id");
    validation->best = evaluation_from_json(json_object_get(object, "best"));
    validation->history_count = MIN(json_array_size(history), HISTORY_MAX);
    for (size_t i = 0; i < validation->history_count; i++) {
        validation->history[i] = evaluation_from_json(json_array_get(history, i));
    }
}
