#pragma once

#include "common/settings/settings.h"

enum l2_rows {
    L2_ROWS_TOUCHED,
    L2_ROWS_ALL,
};

enum lr_schedule {
    SCHEDULE_CONSTANT,
    SCHEDULE_EXPONENTIAL,
    SCHEDULE_LINEAR,
    SCHEDULE_COSINE,
    SCHEDULE_PLATEAU,
};

/* How gradients update the weights, and which embeddings are kept. */
struct optimizer_settings {
    const char *dense_optimizer;
    double lr;
    const char *sparse_optimizer;
    double sparse_lr;
    double momentum;
    double ftrl_l1;
    double ftrl_l2;
    double ftrl_beta;
    double l2;
    double sparse_l2;
    int l2_rows;
    double weight_decay;
    double clip_norm;
    int lr_schedule;
    uint64_t lr_decay_steps;
    double lr_decay_rate;
    double warmup_proportion;
    uint64_t batches_per_step; /* no option: 1 in sync mode, and otherwise the trainers */
    uint64_t admit_count;
    uint64_t admit_sketch;
    uint64_t row_ttl_steps;
};

/* Whether the learning rates depend on how many steps there will be. */
static inline bool schedule_needs_total_steps(const struct optimizer_settings *optimizer)
{
    return optimizer->warmup_proportion > 0 || optimizer->lr_schedule == SCHEDULE_LINEAR ||
           optimizer->lr_schedule == SCHEDULE_COSINE;
}

/* Whether rows outside a batch only shrink, which they can catch up on later. */
static inline bool optimizer_decays_rows_lazily(const struct optimizer_settings *optimizer)
{
    return optimizer->l2_rows == L2_ROWS_ALL && strcmp(optimizer->sparse_optimizer, "sgd") == 0 &&
           (optimizer->sparse_l2 > 0 || optimizer->weight_decay > 0);
}
