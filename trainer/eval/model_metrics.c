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

const float *model_metrics_head_values(const struct model *model, const struct head *head,
                                       const float *values, size_t examples)
{
    for (const struct head *before = model->heads.items; before < head; before++) {
        values += examples * (before->type == HEAD_RETRIEVAL ? 2 * before->queries.width : 1);
    }
    return values;
}

static bool find_recalled(struct recalled *recalled, const struct model *model,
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
    return recall_find(recalled, retrieved, batch, error);
}

/* Example e goes to targets[e * stride]. */
static bool add_batch(struct model_metrics *const *targets, size_t stride, const float *values,
                      const struct batch *batch, struct error *error)
{
    for (size_t h = 0; batch->examples > 0 && h < targets[0]->model->heads.count; h++) {
        const struct model *model = targets[0]->model;
        const struct head *head = &model->heads.items[h];
        const float *own = model_metrics_head_values(model, head, values, batch->examples);
        struct recalled recalled = {0};
        TRY(head->type != HEAD_RETRIEVAL ||
            find_recalled(&recalled, model, head, own, batch, error));
        for (size_t e = 0; e < batch->examples; e++) {
            struct metrics *metrics = &targets[e * stride]->heads[h];
            if (head->type == HEAD_BINARY) {
                TRY(metrics_add_logit(metrics, own[e], head->label, batch, e, error));
            } else if (head->type == HEAD_REGRESSION) {
                TRY(metrics_add_prediction(metrics, own[e], head->label, batch, e, error));
            } else {
                TRY(metrics_add_recall(metrics, recalled.ranks[e], recalled.chance,
                                       batch_weight(batch, e), error));
            }
        }
    }
    for (size_t e = 0; e < batch->examples; e++) {
        targets[e * stride]->examples++;
    }
    return true;
}

bool model_metrics_add(struct model_metrics *metrics, const float *values,
                       const struct batch *batch, struct error *error)
{
    return add_batch(&metrics, 0, values, batch, error);
}

bool model_metrics_add_each(struct model_metrics *const *targets, const float *values,
                            const struct batch *batch, struct error *error)
{
    return add_batch(targets, 1, values, batch, error);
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
