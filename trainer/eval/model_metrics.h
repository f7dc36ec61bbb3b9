/* The metrics of each of a model's heads. */
#pragma once

#include "common/model/outputs.h"
#include "trainer/eval/metrics.h"

/* Set `model`, and zero the rest. */
struct model_metrics {
    const struct model *model;
    uint64_t examples;
    uint64_t bad_lines;
    struct metrics heads[HEADS_MAX];
};

/* The figure that a head of this type is judged by. */
enum metric head_lead(const struct head *head);

/* Has the model's heads, by name and type, and no figures. */
struct quality model_blank_quality(const struct model *model);

/* Appends the outputs that model_metrics_add() needs. */
bool model_metrics_list_outputs(const struct model *model, struct outputs *outputs,
                                struct error *error);

/* `values` are those outputs, as outputs_collect() lays them out. */
bool model_metrics_add(struct model_metrics *metrics, const float *values,
                       const struct batch *batch, struct error *error);

/* The same, but example e goes to targets[e]. They are all of one model. */
bool model_metrics_add_each(struct model_metrics *const *targets, const float *values,
                            const struct batch *batch, struct error *error);

/* Where one head's outputs are among those `values`. */
const float *model_metrics_head_values(const struct model *model, const struct head *head,
                                       const float *values, size_t examples);

/* For another trainer of the same job, which adds them to its own. */
bool model_metrics_pack(struct model_metrics *metrics, struct chars *packed, struct error *error);
bool model_metrics_merge(struct model_metrics *metrics, struct span packed, struct error *error);

bool model_metrics_quality(struct model_metrics *metrics, struct quality *quality,
                           struct error *error);

void model_metrics_close(struct model_metrics *metrics);
