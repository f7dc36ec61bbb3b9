#include "common/model/model.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static const struct model_kind *const KINDS[] = {&MODEL_LR,        &MODEL_FM,     &MODEL_DNN,
                                                 &MODEL_WIDE_DEEP, &MODEL_DEEPFM, &MODEL_DCN,
                                                 &MODEL_DLRM,      &MODEL_CTR};

/* As in PyTorch. */
static const double STATISTICS_RATE = 0.1;

/* The schema, before any layer has added to it. */
static struct schema training_rules(const struct job *job)
{
    struct update_rule dense = {optimizer_find(job->optimizer),
                                job->lr,
                                job->l2,
                                false,
                                job->weight_decay,
                                job->momentum,
                                job->ftrl_l1,
                                job->ftrl_l2,
                                job->ftrl_beta};
    struct update_rule sparse = dense;
    sparse.optimizer = optimizer_find(job->sparse_optimizer);
    sparse.lr = job->sparse_lr;
    sparse.l2 = job->sparse_l2;
    sparse.all_rows = job_decays_rows_lazily(job) ||
                      (job->l2_rows == L2_ROWS_ALL && strcmp(job->sparse_optimizer, "sgd") != 0);
    struct schema schema = {job->seed, dense, sparse, .statistics_rate = STATISTICS_RATE,
                            .batches_per_step = job->mode == MODE_SYNC ? 1 : job->trainers};
    schema.retention = (struct retention){job->admit_count, job->admit_sketch,
                                          job->row_ttl_steps == UNSET ? 0 : job->row_ttl_steps, 0};
    if (job->lr_schedule == SCHEDULE_EXPONENTIAL) {
        schema.schedule =
            (struct schedule){.decay_steps = job->lr_decay_steps, .decay_rate = job->lr_decay_rate};
    }
    return schema;
}

void model_init_empty(struct model *model, const struct job *job)
{
    *model = (struct model){.job = job, .schema = training_rules(job)};
}

bool model_init(struct model *model, const struct job *job, const struct feature_schema *features,
                struct error *error)
{
    model_init_empty(model, job);
    model->features = features;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (strcmp(KINDS[i]->name, job->model) == 0) {
            model->kind = KINDS[i];
        }
    }
    assert(model->kind);
    if (features->groups_apart != (model->kind == &MODEL_CTR)) {
        return FAIL(error, STATUS_INVALID, "its columns were laid out for another model than %s",
                    job->model);
    }
    model->layers = allocate(1, model->kind->layers_bytes, error);
    if (!model->layers) {
        return false;
    }
    model->logits = model_add_activation(model, 1);
    model->kind->declare(model, model->layers);
    return schema_check(&model->schema, error);
}

void model_close(struct model *model)
{
    free(model->layers);
    model->layers = NULL;
}

void model_place_schedule(struct model *model, uint64_t first_step, uint64_t steps)
{
    const struct job *job = model->job;
    struct schedule *schedule = &model->schema.schedule;
    schedule->total_steps = steps;
    schedule->first_step = first_step;
    schedule->warmup_steps = (uint64_t)((double)steps * job->warmup_proportion);
    schedule->shape = job->lr_schedule == SCHEDULE_LINEAR   ? SHAPE_LINEAR
                      : job->lr_schedule == SCHEDULE_COSINE ? SHAPE_COSINE
                                                            : SHAPE_FLAT;
}

double model_logit_offset(const struct model *model)
{
    return log(model->features->negative_share);
}

struct activation model_add_activation(struct model *model, size_t width)
{
    model->activation_width += width;
    return (struct activation){model->activation_width - width, width, AXIS_FIXED};
}

size_t model_add_table(struct model *model, const char *name, size_t group, size_t width,
                       struct initializer initializer)
{
    size_t index = model->schema.table_count++;
    assert(index < TABLES_MAX);
    struct table_spec *table = &model->schema.tables[index];
    *table = (struct table_spec){"", width, initializer};
    text_format(table->name, sizeof table->name, "%s", name);
    model->table_groups[index] = group;
    return index;
}

size_t model_add_tensor(struct model *model, const char *layer, const char *part,
                        struct tensor_spec spec)
{
    size_t offset = schema_dense_count(&model->schema);
    assert(model->schema.tensor_count < TENSORS_MAX);
    struct tensor_spec *tensor = &model->schema.tensors[model->schema.tensor_count++];
    *tensor = spec;
    text_format(tensor->name, sizeof tensor->name, "%s.%s", layer, part);
    return offset;
}
