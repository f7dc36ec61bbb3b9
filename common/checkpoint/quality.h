/* What one evaluation says of a model, as a summary or a manifest has it. No I/O. */
#pragma once

#include <jansson.h>

#include "common/base/limits.h"
#include "common/settings/training.h"

/* A retrieval head ranks each example's item among the distinct items of its batch. That has one
 * size for every job, also since on a GPU a matrix product's last bits depend on its shape. */
enum {
    RECALL_K = 10,
    EVALUATION_BATCH = 1024
};

/* Of one head. NaN where a figure is undefined, as an AUC is without both labels, or belongs to
 * another type of head. */
struct figures {
    uint64_t examples; /* that have its label */
    double auc;
    double logloss;
    double accuracy;
    double calibration;
    double group_auc;
    double rmse;
    double mae;
    double recall;
    double chance_recall; /* of a ranking at random */

    /* What a constant prediction goes by. They are not saved, so they are 0 in one that was read.
     */
    double base_rate; /* the positives' share */
    double label_deviation;
};

struct head_quality {
    char name[NAME_BYTES];
    enum metric lead; /* the figure that its type is judged by: AUC, RMSE or recall */
    struct figures figures;
};

struct quality {
    uint64_t examples; /* 0 if nothing was evaluated */
    uint64_t bad_lines;
    struct head_quality main; /* the first binary head or, if there is none, the first head */
    size_t head_count;        /* 0 for a built-in model */
    struct head_quality heads[HEADS_MAX];
};

/* As in JSON: "auc", "group_auc" and so on. */
const char *metric_key(enum metric metric);

/* The lead figure of the type of head that has this one. */
enum metric metric_lead(enum metric metric);

double figures_at(const struct figures *figures, enum metric metric);

/* The keys of a head of that type. */
json_t *figures_to_json(const struct figures *figures, enum metric lead);

json_t *quality_to_json(const struct quality *quality);
struct quality quality_from_json(const json_t *object);

/* For h below MAX(head_count, 1), so that a built-in model's one head counts too. */
static inline const struct head_quality *quality_head(const struct quality *quality, size_t h)
{
    return quality->head_count > 0 ? &quality->heads[h] : &quality->main;
}

/* NULL if there is none of that name. */
const struct head_quality *quality_find_head(const struct quality *quality, const char *name);

struct quality_text {
    char text[HEADS_MAX * 4 * (NAME_BYTES + 32)];
};

/* "examples=100 auc=0.7500 ...", and then the other heads: "time.rmse=1.2000 ...". */
struct quality_text quality_describe(const struct quality *quality);

/* Only two figures of the main head and one of each other, each after a space and `prefix`. */
struct quality_text quality_describe_briefly(const struct quality *quality, const char *prefix);

/* The figure that --metric and --metric-head stand for. */
struct criterion {
    const struct head_quality *head; /* in the quality; NULL if none has that figure */
    enum metric metric;
};
struct criterion quality_criterion(const struct quality *quality,
                                   const struct evaluation_settings *settings);

/* That figure, with its sign such that higher is better. An undefined one is the worst. */
double quality_score(const struct quality *quality, const struct evaluation_settings *settings);
