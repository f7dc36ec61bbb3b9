#include "trainer/report/summary.h"

#include <inttypes.h>

#include "common/base/json.h"
#include "common/base/watch.h"

double summary_speed(const struct summary *summary)
{
    return summary->end->seconds > 0 ? (double)summary->end->examples / summary->end->seconds : 0;
}

void summary_print(const struct summary *summary)
{
    struct watch watch;
    watch_begin(&watch, WATCH_WRITE, "standard output");
    printf("train: examples=%" PRIu64 " steps=%" PRIu64 " rows=%" PRIu64 " model_hash=%s\n",
           summary->examples, summary->steps, summary->digest.rows,
           digest_hex(&summary->digest).text);
    if (summary->dev.examples > 0) {
        printf("dev: %s\n", quality_describe(&summary->dev).text);
    }
    if (summary->test.examples > 0) {
        printf("test: %s\n", quality_describe(&summary->test).text);
    }
    fflush(stdout);
    watch_end(&watch);
}

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

json_t *summary_json(const struct summary *summary)
{
    json_t *object = json_object();
    json_object_set_new(object, "examples", count(summary->examples));
    json_object_set_new(object, "steps", count(summary->steps));
    json_object_set_new(object, "seconds", json_figure(summary->end->seconds));
    json_object_set_new(object, "examples_per_s", json_figure(summary_speed(summary)));
    json_object_set_new(object, "model_hash", json_string(digest_hex(&summary->digest).text));
    json_object_set_new(object, "rows", count(summary->digest.rows));
    json_object_set_new(object, "evicted_rows", count(summary->digest.evicted_rows));
    json_object_set_new(object, "pushes", count(summary->totals.pushes));
    json_object_set_new(object, "bytes_sent", count(summary->totals.bytes_sent));
    json_object_set_new(object, "bytes_received", count(summary->totals.bytes_received));
    json_object_set_new(object, "staleness_max", count(summary->totals.staleness_max));
    json_object_set_new(object, "gradient_staleness_median",
                        count(summary->digest.staleness.median));
    json_object_set_new(object, "gradient_staleness_max", count(summary->digest.staleness.max));
    json_object_set_new(object, "recoveries", count(summary->totals.recoveries));
    json_object_set_new(object, "repeated_batches", count(summary->totals.repeated_batches));
    json_object_set_new(object, "bad_lines", count(summary->end->bad_lines));
    if (summary->epoch_examples > 0) {
        json_object_set_new(object, "epoch_examples", count(summary->epoch_examples));
    }
    if (summary->end->source_id) {
        json_object_set_new(object, "lifetime_steps",
                            count(summary->end->earlier_steps + summary->steps));
        json_object_set_new(object, "lifetime_examples",
                            count(summary->end->earlier_examples + summary->examples));
    }
    if (summary->progressive.examples > 0) {
        json_object_set_new(object, "progressive", quality_to_json(&summary->progressive));
    }
    if (summary->dev.examples > 0) {
        json_t *validation = validation_to_json(summary->validation);
        json_object_set_new(object, "dev", quality_to_json(&summary->dev));
        json_object_set_new(object, "stopped_early", json_boolean(summary->stopped_early));
        json_object_set(object, "evaluations", json_object_get(validation, "history"));
        json_decref(validation);
    }
    if (summary->test.examples > 0) {
        json_object_set_new(object, "test", quality_to_json(&summary->test));
    }
    return object;
}

static void add_final_curves(json_t *curves, const struct metrics *metrics)
{
    json_object_set_new(curves, "roc", metrics ? metrics_roc(metrics) : json_array());
    json_object_set_new(curves, "calibration",
                        metrics ? metrics_reliability(metrics) : json_array());
}

json_t *summary_final_curves(const struct model_metrics *metrics)
{
    const struct model *model = metrics->model;
    const struct head *binary = model_first_binary_head(model);
    json_t *curves = json_object();
    add_final_curves(curves, binary ? &metrics->heads[binary - model->heads.items] : NULL);
    if (!model_is_file(model->settings)) {
        return curves;
    }
    json_t *heads = json_object();
    for (size_t h = 0; h < model->heads.count; h++) {
        json_t *own = json_object();
        if (model->heads.items[h].type == HEAD_BINARY) {
            add_final_curves(own, &metrics->heads[h]);
        } else {
            const char *key = model->heads.items[h].type == HEAD_REGRESSION ? "errors" : "recall";
            json_object_set_new(own, key, metrics_cumulative(&metrics->heads[h]));
        }
        json_object_set_new(heads, model->heads.items[h].name, own);
    }
    json_object_set_new(curves, "heads", heads);
    return curves;
}

/* Each head's lead figure on --dev. */
static void add_head_histories(json_t *heads, const struct validation *validation,
                               const struct model *model)
{
    for (size_t h = 0; heads && h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        json_t *points = json_array();
        for (size_t i = 0; i < validation->history_count; i++) {
            const struct history_point *point = &validation->history[i];
            json_array_append_new(points, json_pack("[ff]", (double)point->step, point->leads[h]));
        }
        char key[NAME_BYTES];
        text_format(key, sizeof key, "dev_%s", metric_key(head_lead(head)));
        json_object_set_new(json_object_get(heads, head->name), key, points);
    }
}

json_t *summary_with_curves(const struct summary *summary, const struct curve *curve,
                            const struct model_metrics *metrics)
{
    const struct model *model = metrics->model;
    json_t *losses = json_array();
    json_t *speeds = json_array();
    json_t *aucs = json_array();
    json_t *dev_losses = json_array();
    /* A figure that is not finite makes no point. */
    for (const struct curve_point *p = curve->points; p < curve->points + curve->count; p++) {
        json_array_append_new(losses, json_pack("[ff]", p->last_step, p->loss / p->examples));
        json_array_append_new(speeds, json_pack("[ff]", p->last_step, p->examples / p->seconds));
    }
    for (size_t i = 0; i < summary->validation->history_count; i++) {
        const struct history_point *e = &summary->validation->history[i];
        json_array_append_new(aucs, json_pack("[ff]", (double)e->step, e->main.auc));
        json_array_append_new(dev_losses, json_pack("[ff]", (double)e->step, e->main.logloss));
    }
    json_t *curves = json_pack("{sosososo}", "loss", losses, "examples_per_s", speeds, "dev_auc",
                               aucs, "dev_logloss", dev_losses);
    json_object_update_new(curves, summary_final_curves(metrics));
    add_head_histories(json_object_get(curves, "heads"), summary->validation, model);
    json_t *object = summary_json(summary);
    json_object_set_new(object, "curves", curves);
    return object;
}
