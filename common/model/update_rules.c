#include "common/model/update_rules.h"

#include <string.h>

/* As in PyTorch. */
static const double STATISTICS_RATE = 0.1;

static struct update_rule dense_rule(const struct optimizer_settings *optimizer)
{
    return (struct update_rule){.optimizer = optimizer_find(optimizer->dense_optimizer),
                                .lr = optimizer->lr,
                                .l2 = optimizer->l2,
                                .weight_decay = optimizer->weight_decay,
                                .momentum = optimizer->momentum,
                                .ftrl_l1 = optimizer->ftrl_l1,
                                .ftrl_l2 = optimizer->ftrl_l2,
                                .ftrl_beta = optimizer->ftrl_beta};
}

struct update_rule sparse_update_rule(const struct optimizer_settings *optimizer)
{
    struct update_rule rule = dense_rule(optimizer);
    rule.optimizer = optimizer_find(optimizer->sparse_optimizer);
    rule.lr = optimizer->sparse_lr;
    rule.l2 = optimizer->sparse_l2;
    rule.all_rows =
        optimizer_decays_rows_lazily(optimizer) ||
        (optimizer->l2_rows == L2_ROWS_ALL && strcmp(optimizer->sparse_optimizer, "sgd") != 0);
    return rule;
}

struct schema training_rules(const struct model_settings *settings,
                             const struct optimizer_settings *optimizer)
{
    struct schema schema = {.seed = settings->seed,
                            .dense_rule = dense_rule(optimizer),
                            .sparse_rule = sparse_update_rule(optimizer),
                            .retention = {.admit_count = optimizer->admit_count,
                                          .sketch_bytes = optimizer->admit_sketch,
                                          .ttl_steps = optimizer->row_ttl_steps == UNSET
                                                           ? 0
                                                           : optimizer->row_ttl_steps},
                            .statistics_rate = STATISTICS_RATE,
                            .batches_per_step = optimizer->batches_per_step};
    if (optimizer->lr_schedule == SCHEDULE_EXPONENTIAL) {
        schema.schedule = (struct schedule){.decay_steps = optimizer->lr_decay_steps,
                                            .decay_rate = optimizer->lr_decay_rate};
    }
    return schema;
}
