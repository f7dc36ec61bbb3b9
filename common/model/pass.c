/* A gradient depends only on the batch, its embeddings and the dense weights: nothing that a pass
 * keeps between batches affects a result, so any thread may be given any slice. */
#include "common/model/pass.h"

#include <assert.h>

/* With a multiple of this many rows, every activation starts on a cache line. */
enum {
    ROW_ALIGNMENT = 16
};

void pass_init(struct pass *pass, const struct model *model, const struct backend *backend)
{
    *pass = (struct pass){.model = model, .backend = backend};
}

void pass_close(struct pass *pass)
{
    if (pass->context) {
        pass->backend->destroy(pass->context);
    }
}

static size_t padded_rows(const struct pass *pass)
{
    return roundup(pass->batch->examples, (size_t)ROW_ALIGNMENT);
}

static struct matrix activation_in(const struct pass *pass, float *block,
                                   struct activation activation)
{
    return (struct matrix){block + activation.offset * padded_rows(pass), pass->batch->examples,
                           activation.width, activation.width};
}

struct matrix pass_values(const struct pass *pass, struct activation activation)
{
    return activation_in(pass, pass->buffers.values, activation);
}

struct matrix pass_deltas(const struct pass *pass, struct activation activation)
{
    return activation_in(pass, pass->buffers.deltas, activation);
}

struct matrix pass_logits(const struct pass *pass)
{
    return pass_values(pass, pass->model->logits);
}

struct matrix pass_logit_deltas(const struct pass *pass)
{
    return pass_deltas(pass, pass->model->logits);
}

struct matrix pass_numbers(const struct pass *pass)
{
    return activation_in(pass, (float *)pass->buffers.numbers,
                         (struct activation){0, pass->model->features->numbers, AXIS_NUMBERS});
}

struct matrix matrix_columns(struct matrix matrix, size_t first, size_t count)
{
    assert(first + count <= matrix.columns);
    return (struct matrix){matrix.values + first, matrix.rows, count, matrix.stride};
}

double pass_gradient_factor(const struct pass *pass)
{
    return pass->averages ? 1 : (double)pass->batch->examples;
}

/* Prediction is always in fp32. */
static bool forward(struct pass *pass, const struct batch *batch, const float *weights,
                    struct gradient *gradient, struct error *error)
{
    const struct model *model = pass->model;
    const struct schema *schema = &model->schema;
    assert(batch->examples > 0);
    pass->batch = batch;
    if (!pass->context) {
        TRY(pass->backend->create(&pass->context, error));
    }
    struct workload work = {.batch = batch,
                            .weights = weights,
                            .weight_count = schema_dense_count(schema),
                            .table_count = schema->table_count,
                            .activation_values = padded_rows(pass) * model->activation_width,
                            .bf16 = gradient && model->settings->precision == PRECISION_BF16,
                            .dense_gradient = gradient ? gradient->dense.items : NULL};
    for (size_t t = 0; t < schema->table_count; t++) {
        work.row_values[t] =
            batch->groups[model->table_groups[t]].distinct.count * schema->tables[t].width;
        work.row_gradients[t] = gradient ? gradient->tables[t].values.items : NULL;
    }
    TRY(pass->backend->begin(pass->context, &work, &pass->buffers, error));
    COMPUTE(pass, clear, pass_logits(pass).values, batch->examples);
    model->kind->forward(pass, model->layers);
    return true;
}

bool pass_predict(struct pass *pass, const struct batch *batch, const float *weights,
                  const float **logits, struct error *error)
{
    struct outcome outcome;
    TRY(forward(pass, batch, weights, NULL, error));
    TRY(pass->backend->finish(pass->context, &outcome, error));
    float offset = (float)model_logit_offset(pass->model);
    for (size_t e = 0; e < batch->examples; e++) {
        outcome.logits[e] += offset;
    }
    *logits = outcome.logits;
    return true;
}

static bool shape_gradient(struct pass *pass, const struct batch *batch, struct gradient *gradient,
                           struct error *error)
{
    const struct schema *schema = &pass->model->schema;
    TRY(gradient_size_tables(gradient, schema->table_count, error));
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct keys *keys = &batch->groups[pass->model->table_groups[t]].distinct;
        struct sparse_gradient *table = &gradient->tables[t];
        TRY(ARRAY_APPEND(&table->keys, keys->items, keys->count, error));
        TRY(ARRAY_RESIZE(&table->values, keys->count * schema->tables[t].width, error));
    }
    return ARRAY_RESIZE(&gradient->dense, schema_dense_count(schema), error);
}

bool pass_differentiate(struct pass *pass, const struct batch *batch, const float *weights,
                        struct gradient *gradient, struct error *error)
{
    gradient_clear(gradient);
    if (batch->examples == 0) {
        return true;
    }
    const struct model *model = pass->model;
    TRY(shape_gradient(pass, batch, gradient, error));
    TRY(forward(pass, batch, weights, gradient, error));
    const struct device_buffers *buffers = &pass->buffers;
    COMPUTE(pass, loss, buffers->losses, pass_logit_deltas(pass), pass_logits(pass),
            buffers->labels, buffers->example_weights,
            pass->averages ? 1 / (double)batch->examples : 1);
    model->kind->backward(pass, model->layers);
    struct outcome outcome;
    TRY(pass->backend->finish(pass->context, &outcome, error));
    pass->logits = outcome.logits;
    gradient->examples = batch->examples;
    for (size_t e = 0; e < batch->examples; e++) {
        gradient->loss += outcome.losses[e];
    }
    if (model->optimizer->clip_norm > 0) {
        gradient_clip(gradient, &model->schema,
                      model->optimizer->clip_norm * pass_gradient_factor(pass));
    }
    return true;
}
