#include "common/checkpoint/validation.h"

#include <math.h>
#include <sys/param.h>

#include "common/base/json.h"

static struct history_point point_of(const struct evaluation *evaluation)
{
    const struct quality *quality = &evaluation->quality;
    struct history_point point = {evaluation->step, evaluation->trained_examples, quality->examples,
                                  quality->bad_lines, .main = quality->main.figures};
    for (size_t h = 0; h < quality->head_count; h++) {
        point.leads[h] = figures_at(&quality->heads[h].figures, quality->heads[h].lead);
    }
    return point;
}

bool validation_add(struct validation *validation, const struct evaluation *evaluation,
                    const struct evaluation_settings *settings)
{
    if (validation->history_count == HISTORY_MAX) {
        validation->history_count /= 2;
        for (size_t i = 0; i < validation->history_count; i++) {
            validation->history[i] = validation->history[2 * i + 1];
        }
    }
    validation->history[validation->history_count++] = point_of(evaluation);
    validation->latest = *evaluation;
    bool improves =
        validation->evaluations++ == 0 || quality_score(&evaluation->quality, settings) >
                                              quality_score(&validation->best.quality, settings);
    validation->best = improves ? *evaluation : validation->best;
    validation->misses = improves ? 0 : validation->misses + 1;
    validation->decays += !improves;
    return improves;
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

/* The latest evaluation tells the heads' names and types. */
static json_t *point_to_json(const struct history_point *point, const struct quality *latest)
{
    struct evaluation evaluation = {
        point->step, point->trained_examples,
        .quality = {point->examples, point->bad_lines,
                    .main = {.lead = latest->main.lead, .figures = point->main}}};
    json_t *object = evaluation_to_json(&evaluation);
    if (latest->head_count > 0) {
        json_t *heads = json_object();
        for (size_t h = 0; h < latest->head_count; h++) {
            const struct head_quality *head = &latest->heads[h];
            json_object_set_new(
                heads, head->name,
                json_pack("{so}", metric_key(head->lead), json_figure(point->leads[h])));
        }
        json_object_set_new(object, "heads", heads);
    }
    return object;
}

/* The history's last entry is the latest evaluation in full. */
json_t *validation_to_json(const struct validation *validation)
{
    json_t *history = json_array();
    for (size_t i = 0; i < validation->history_count; i++) {
        json_array_append_new(
            history, i + 1 == validation->history_count
                         ? evaluation_to_json(&validation->latest)
                         : point_to_json(&validation->history[i], &validation->latest.quality));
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
    validation->latest = (struct evaluation){0};
    for (size_t i = 0; i < validation->history_count; i++) {
        validation->latest = evaluation_from_json(json_array_get(history, i));
        validation->history[i] = point_of(&validation->latest);
    }
}
