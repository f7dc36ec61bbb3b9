#include "trainer/model/pass.h"

/* With a multiple of this many rows, every activation starts on a cache line. */
enum {
    ROW_ALIGNMENT = 16
};

void pass_init(struct pass *pass, const struct model *model)
{
    *pass = (struct pass){.model = model, .backend = &BACKEND_CPU};
}

void pass_close(struct pass *pass)
{
    free(pass->multiplier.scratch.items);
    free(pass->values.items);
    free(pass->deltas.items);
}

static size_t padded_rows(const struct pass *pass)
{
    return roundup(pass->batch->examples, (size_t)ROW_ALIGNMENT);
}

static struct matrix view(const struct pass *pass, float *block, struct activation activation)
{
    return (struct matrix){block + activation.offset * padded_rows(pass), pass->batch->examples,
                           activation.width, activation.width};
}

struct matrix pass_values(const struct pass *pass, struct activation activation)
{
    return view(pass, pass->values.items, activation);
}

struct matrix pass_deltas(const struct pass *pass, struct activation activation)
{
    return view(pass, pass->deltas.items, activation);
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
    return view(pass, pass->batch->numbers.items,
                (struct activation){0, pass->model->layout->numbers});
}

struct matrix matrix_columns(struct matrix matrix, size_t first, size_t count)
{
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
    pass->batch = batch;
    pass->weights = weights;
    pass->gradient = gradient;
    pass->multiplier.bf16 = gradient && model->job->precision == PRECISION_BF16;
    if (!ARRAY_RESERVE(&pass->multiplier.scratch, MATMUL_SCRATCH_VALUES, error) ||
        !ARRAY_RESERVE(&pass->values, padded_rows(pass) * model->activation_width, error)) {
        return false;
    }
    pass->backend->clear(pass_logits(pass).values, batch->examples);
    model->kind->forward(pass, model->layers);
    return true;
}

bool pass_predict(struct pass *pass, const struct batch *batch, const float *weights,
                  const float **logits, struct error *error)
{
    if (!forward(pass, batch, weights, NULL, error)) {
        return false;
    }
    float *sums = pass_logits(pass).values;
    float offset = (float)model_logit_offset(pass->model);
    for (size_t e = 0; e < batch->examples; e++) {
        sums[e] += offset;
    }
    *logits = sums;
    return true;
}

static bool shape_gradient(struct pass *pass, const struct batch *batch, struct gradient *gradient,
                           struct error *error)
{
    const struct schema *schema = &pass->model->schema;
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct keys *keys = &batch->groups[pass->model->table_groups[t]].distinct;
        struct sparse_gradient *table = &gradient->tables[t];
        if (!ARRAY_APPEND(&table->keys, keys->items, keys->count, error) ||
            !ARRAY_RESIZE(&table->values, keys->count * schema->tables[t].width, error)) {
            return false;
        }
        pass->backend->clear(table->values.items, table->values.count);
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
    if (!shape_gradient(pass, batch, gradient, error) ||
        !forward(pass, batch, weights, gradient, error) ||
        !ARRAY_RESERVE(&pass->deltas, padded_rows(pass) * model->activation_width, error)) {
        return false;
    }
    gradient->examples = batch->examples;
    gradient->loss =
        pass->backend->loss(pass_logit_deltas(pass), pass_logits(pass), batch->labels.items,
                            batch->weights.count ? batch->weights.items : NULL,
                            pass->averages ? 1 / (double)batch->examples : 1);
    model->kind->backward(pass, model->layers);
    if (model->job->clip_norm > 0) {
        gradient_clip(gradient, &model->schema, model->job->clip_norm * pass_gradient_factor(pass));
    }
    return true;
}
