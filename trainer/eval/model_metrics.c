#include "trainer/eval/model_metrics.h"

#include <string.h>

#include "trainer/eval/recall.h"

enum metric head_lead(const struct head *head)
{
    static const enum metric LEADS[] = {[HEAD_BINARY] = METRIC_AUC,
                                        [HEAD_REGRESSION] = METRIC_RMSE,
                                        [HEAD_RETRIEVAL] = METRIC_RECALL};
    return LEADS[head->type];
}

static size_t main_place(const struct model *model)
{
    return (size_t)(model_main_head(model) - model->heads.items);
}

struct quality model_blank_quality(const struct model *model)
{
    struct quality quality = {.head_count =
                                  model_is_file(model->settings) ? model->heads.count : 0};
    for (size_t h = 0; h < model->heads.count; h++) {
        memcpy(quality.heads[h].name, model->heads.items[h].name, NAME_BYTES);
        quality.heads[h].lead = head_lead(&model->heads.items[h]);
    }
    quality.main = quality.heads[main_place(model)];
    return quality;
}

bool model_metrics_list_outputs(const struct model *model, struct outputs *outputs,
                                struct error *error)
{
    for (size_t h = 0; h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        if (head->type == HEAD_RETRIEVAL) {
            TRY(ARRAY_PUSH(outputs, (struct output){.value = head->queries}, error));
            TRY(ARRAY_PUSH(outputs, (struct output){.value = head->items}, error));
        } else {
            TRY(ARRAY_PUSH(outputs, (struct output){.value = head->result}, error));
        }
    }
    return true;
}

static bool add_retrieval(struct metrics *metrics, const struct model *model,
                          const struct head *head, const float *values, const struct batch *batch,
                          struct error *error)
{
    const struct input *id = &model->features->inputs.list.items[head->id_input];
    size_t width = head->queries.width;
    struct retrieved retrieved = {.queries = values,
                                  .items = values + batch->examples * width,
                                  .width = width,
                                  .ids = &batch->groups[id->group],
                                  .slot = id->place};
    return recall_add(metrics, retrieved, batch, error);
}

bool model_metrics_add(struct model_metrics *metrics, const float *values,
                       const struct batch *batch, struct error *error)
{
    const struct model *model = metrics->model;
    for (size_t h = 0; batch->examples > 0 && h < model->heads.count; h++) {
        const struct head *head = &model->heads.items[h];
        struct metrics *own = &metrics->heads[h];
        if (head->type == HEAD_RETRIEVAL) {
            TRY(add_retrieval(own, model, head, values, batch, error));
            values += 2 * batch->examples * head->queries.width;
        } else {
            TRY(head->type == HEAD_BINARY
                    ? metrics_add_binary(own, values, head->label, batch, error)
                    : metrics_add_regression(own, values, head->label, batch, error));
            values += batch->examples;
        }
    }
    metrics->examples += batch->examples;
    return true;
}

bool model_metrics_pack(struct model_metrics *metrics, struct chars *packed, struct error *error)
{
    const uint64_t counts[] = {metrics->examples, metrics->bad_lines};
    packed->count = 0;
    TRY(ARRAY_APPEND(packed, counts, sizeof counts, error));
    for (size_t h = 0; h < metrics->model->heads.count; h++) {
        TRY(metrics_pack(&metrics->heads[h], packed, error));
    }
    return true;
}

bool model_metrics_merge(struct model_metrics *metrics, struct span packed, struct error *error)
{
    uint64_t counts[2];
    if (packed.length < sizeof counts) {
        return metrics_fail_malformed(error);
    }
    memcpy(counts, packed.bytes, sizeof counts);
    metrics->examples += counts[0];
    metrics->bad_lines += counts[1];
    struct span rest = {packed.bytes + sizeof counts, packed.length - sizeof counts};
    for (size_t h = 0; h < metrics->model->heads.count; h++) {
        TRY(metrics_merge(&metrics->heads[h], &rest, error));
    }
    return rest.length == 0 || metrics_fail_malformed(error);
}

bool model_metrics_quality(struct model_metrics *metrics, struct quality *quality,
                           struct error *error)
{
    *quality = model_blank_quality(metrics->model);
    quality->examples = metrics->examples;
    quality->bad_lines = metrics->bad_lines;
    for (size_t h = 0; h < metrics->model->heads.count; h++) {
        struct head_quality *head = &quality->heads[h];
        TRY(metrics_figures(&metrics->heads[h], head->lead, &head->figures, error));
    }
    quality->main = quality->heads[main_place(metrics->model)];
    return true;
}

void model_metrics_close(struct model_metrics *metrics)
{
    for (size_t h = 0; h < HEADS_MAX; h++) {
        metrics_close(&metrics->heads[h]);
    }
}
