#include "common/model/model.h"

#include <assert.h>
#include <string.h>

static const struct model_kind *const KINDS[] = {&MODEL_LR,        &MODEL_FM,     &MODEL_DNN,
                                                 &MODEL_WIDE_DEEP, &MODEL_DEEPFM, &MODEL_DCN,
                                                 &MODEL_DLRM,      &MODEL_CTR};

/* As in PyTorch. */
static const double STATISTICS_RATE = 0.1;

/* The schema, before any layer has added to it. */
static struct schema training_rules(const struct model_settings *settings,
                                    const struct optimizer_settings *optimizer)
{
    struct update_rule dense = {.optimizer = optimizer_find(optimizer->dense_optimizer),
                                .lr = optimizer->lr,
                                .l2 = optimizer->l2,
                                .weight_decay = optimizer->weight_decay,
                                .momentum = optimizer->momentum,
                                .ftrl_l1 = optimizer->ftrl_l1,
                                .ftrl_l2 = optimizer->ftrl_l2,
                                .ftrl_beta = optimizer->ftrl_beta};
    struct update_rule sparse = dense;
    sparse.optimizer = optimizer_find(optimizer->sparse_optimizer);
    sparse.lr = optimizer->sparse_lr;
    sparse.l2 = optimizer->sparse_l2;
    sparse.all_rows =
        optimizer_decays_rows_lazily(optimizer) ||
        (optimizer->l2_rows == L2_ROWS_ALL && strcmp(optimizer->sparse_optimizer, "sgd") != 0);
    struct schema schema = {.seed = settings->seed,
                            .dense_rule = dense,
                            .sparse_rule = sparse,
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

void model_init_empty(struct model *model, const struct model_settings *settings,
                      const struct optimizer_settings *optimizer)
{
    *model = (struct model){.settings = settings,
                            .optimizer = optimizer,
                            .schema = training_rules(settings, optimizer)};
}

bool model_init(struct model *model, const struct model_settings *settings,
                const struct optimizer_settings *optimizer, const struct feature_schema *features,
                struct error *error)
{
    model_init_empty(model, settings, optimizer);
    model->features = features;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (strcmp(KINDS[i]->name, settings->name) == 0) {
            model->kind = KINDS[i];
        }
    }
    assert(model->kind);
    if (features->groups_apart != (model->kind == &MODEL_CTR)) {
        return FAIL(error, STATUS_INVALID, "its columns were laid out for another model than %s",
                    settings->name);
    }
    model->layers = allocate(1, model->kind->layers_bytes, error);
    TRY(model->layers);
    model->logits = model_add_activation(model, 1);
    model->kind->declare(model, model->layers);
    if (model->failure.status != STATUS_OK) {
        *error = model->failure;
        return false;
    }
    return schema_check(&model->schema, error);
}

void model_close(struct model *model)
{
    free(model->layers);
    model->layers = NULL;
    schema_close(&model->schema);
}

void model_place_schedule(struct model *model, uint64_t first_step, uint64_t steps)
{
    const struct optimizer_settings *optimizer = model->optimizer;
    struct schedule *schedule = &model->schema.schedule;
    schedule->total_steps = steps;
    schedule->first_step = first_step;
    schedule->warmup_steps = (uint64_t)((double)steps * optimizer->warmup_proportion);
    schedule->shape = optimizer->lr_schedule == SCHEDULE_LINEAR ? SHAPE_LINEAR : SHAPE_FLAT;
    if (optimizer->lr_schedule == SCHEDULE_COSINE) {
        schedule->shape = SHAPE_COSINE;
    }
}
