#include "trainer/model/model.h"

#include <assert.h>
#include <string.h>

static const struct model_kind *const KINDS[] = {&MODEL_LR, &MODEL_DNN, &MODEL_DEEPFM, &MODEL_CTR};

/* The schema, before any layer has added to it. */
static struct schema training_rules(const struct job *job)
{
    bool l2_everywhere = job->l2_rows == L2_ROWS_ALL && job->l2 > 0;
    struct schema schema = {.seed = job->seed,
                            .dense_rule = {optimizer_find(job->optimizer), job->lr, job->l2, false},
                            .sparse_rule = {optimizer_find(job->sparse_optimizer), job->sparse_lr,
                                            job->l2, l2_everywhere},
                            .batches_per_step = job->mode == MODE_SYNC ? 1 : job->trainers};
    if (job->lr_schedule == SCHEDULE_EXPONENTIAL) {
        schema.schedule = (struct schedule){job->lr_decay_steps, job->lr_decay_rate};
    }
    return schema;
}

bool model_init(struct model *model, const struct job *job, const struct layout *layout,
                struct error *error)
{
    *model = (struct model){.layout = layout, .schema = training_rules(job)};
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (strcmp(KINDS[i]->name, job->model) == 0) {
            model->kind = KINDS[i];
        }
    }
    assert(model->kind);
    if (layout->groups_apart != (model->kind == &MODEL_CTR)) {
        return FAIL(error, STATUS_INVALID, "its columns were laid out for another model than %s",
                    job->model);
    }
    model->layers = allocate(1, model->kind->layers_bytes, error);
    if (!model->layers) {
        return false;
    }
    model->logits = model_add_activation(model, 1);
    model->kind->declare(model, model->layers, job);
    return schema_check(&model->schema, error);
}

void model_close(struct model *model)
{
    free(model->layers);
    model->layers = NULL;
}

struct activation model_add_activation(struct model *model, size_t width)
{
    model->activation_width += width;
    return (struct activation){model->activation_width - width, width};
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

size_t model_add_tensor(struct model *model, const char *layer, const char *part, size_t rows,
                        size_t columns, struct initializer initializer)
{
    size_t offset = schema_dense_count(&model->schema);
    assert(model->schema.tensor_count < TENSORS_MAX);
    struct tensor_spec *tensor = &model->schema.tensors[model->schema.tensor_count++];
    *tensor = (struct tensor_spec){"", rows, columns, initializer};
    text_format(tensor->name, sizeof tensor->name, "%s.%s", layer, part);
    return offset;
}
