#include "trainer/model/layers.h"

#include <math.h>

static const struct initializer EMBEDDING_INITIALIZER = {0, 0.01F};

static const struct id_group *ids_of(const struct pass *pass, size_t table)
{
    return &pass->batch->groups[pass->model->table_groups[table]];
}

void linear_declare(struct model *model, struct linear *layer, struct linear_spec spec)
{
    layer->inputs = spec.inputs;
    layer->weight =
        model_add_tensor(model, spec.name, "weight", spec.outputs, spec.inputs, spec.weight);
    layer->bias = model_add_tensor(model, spec.name, "bias", spec.outputs, 0, spec.bias);
    layer->relu = spec.relu;
    layer->output = model_add_activation(model, spec.outputs);
}

/* The layer's part of a block laid out like the dense weights. */
static struct affine affine_in(const float *block, const struct linear *layer)
{
    float *values = (float *)block;
    return (struct affine){
        {values + layer->weight, layer->output.width, layer->inputs, layer->inputs},
        values + layer->bias};
}

struct matrix linear_forward(struct pass *pass, const struct linear *layer, struct matrix x)
{
    struct matrix y = pass_values(pass, layer->output);
    pass->backend->linear_forward(&pass->multiplier, y, x, affine_in(pass->weights, layer),
                                  layer->relu);
    return y;
}

static void relu_backward(struct pass *pass, const struct linear *layer, struct matrix dy)
{
    if (layer->relu) {
        pass->backend->relu_backward(dy, pass_values(pass, layer->output));
    }
}

static void affine_backward(struct pass *pass, const struct linear *layer, struct matrix x,
                            struct matrix dx, struct matrix dy, bool x_is_relu)
{
    pass->backend->linear_backward(&pass->multiplier, dx,
                                   affine_in(pass->gradient->dense.items, layer), dy, x,
                                   affine_in(pass->weights, layer), x_is_relu);
}

void linear_backward(struct pass *pass, const struct linear *layer, struct matrix x,
                     struct matrix dx, struct matrix dy)
{
    relu_backward(pass, layer, dy);
    affine_backward(pass, layer, x, dx, dy, false);
}

struct matrix stack_forward(struct pass *pass, const struct linear *layers, size_t depth,
                            struct matrix x)
{
    for (size_t i = 0; i < depth; i++) {
        x = linear_forward(pass, &layers[i], x);
    }
    return x;
}

void stack_backward(struct pass *pass, const struct linear *layers, size_t depth,
                    struct activation input, struct matrix dy)
{
    relu_backward(pass, &layers[depth - 1], dy);
    for (size_t i = depth; i-- > 0;) {
        struct activation below = i > 0 ? layers[i - 1].output : input;
        struct matrix dx = pass_deltas(pass, below);
        affine_backward(pass, &layers[i], pass_values(pass, below), dx, dy,
                        i > 0 && layers[i - 1].relu);
        dy = dx;
    }
}

void pooling_declare(struct model *model, struct pooling *layer, const char *name, size_t group,
                     size_t width, struct initializer initializer)
{
    layer->table = model_add_table(model, name, group, width, initializer);
    layer->output = model_add_activation(model, width);
}

struct matrix pooling_forward(struct pass *pass, const struct pooling *layer)
{
    struct matrix y = pass_values(pass, layer->output);
    pass->backend->pool_forward(y, pass->batch->rows[layer->table].items,
                                ids_of(pass, layer->table));
    return y;
}

void pooling_backward(struct pass *pass, const struct pooling *layer, struct matrix dy)
{
    pass->backend->pool_backward(pass->gradient->tables[layer->table].values.items, dy,
                                 ids_of(pass, layer->table));
}

void first_order_declare(struct model *model, struct first_order *layer)
{
    pooling_declare(model, &layer->ids, "first_order", 0, 1, (struct initializer){0});
    linear_declare(
        model, &layer->numbers,
        (struct linear_spec){.name = "linear", .inputs = model->layout->numbers, .outputs = 1});
}

void first_order_forward(struct pass *pass, const struct first_order *layer)
{
    pass->backend->add(pass_logits(pass), pooling_forward(pass, &layer->ids), 1);
    pass->backend->add(pass_logits(pass), linear_forward(pass, &layer->numbers, pass_numbers(pass)),
                       1);
}

void first_order_backward(struct pass *pass, const struct first_order *layer)
{
    linear_backward(pass, &layer->numbers, pass_numbers(pass), (struct matrix){0},
                    pass_logit_deltas(pass));
    pooling_backward(pass, &layer->ids, pass_logit_deltas(pass));
}

void embedding_declare(struct model *model, struct embedding *layer, size_t dim)
{
    layer->table = model_add_table(model, "embedding", 0, dim, EMBEDDING_INITIALIZER);
    layer->dim = dim;
    layer->rows_width = model->layout->slots[0] * dim;
    layer->output = model_add_activation(model, layer->rows_width + model->layout->numbers);
}

static struct matrix embedded_rows(const struct pass *pass, const struct embedding *layer)
{
    return matrix_columns(pass_values(pass, layer->output), 0, layer->rows_width);
}

static struct matrix embedded_deltas(const struct pass *pass, const struct embedding *layer)
{
    return matrix_columns(pass_deltas(pass, layer->output), 0, layer->rows_width);
}

void embedding_forward(struct pass *pass, const struct embedding *layer)
{
    struct matrix numbers = pass_numbers(pass);
    pass->backend->embed_forward(embedded_rows(pass, layer), pass->batch->rows[layer->table].items,
                                 ids_of(pass, layer->table));
    pass->backend->copy(
        matrix_columns(pass_values(pass, layer->output), layer->rows_width, numbers.columns),
        numbers);
}

void embedding_backward(struct pass *pass, const struct embedding *layer)
{
    pass->backend->embed_backward(pass->gradient->tables[layer->table].values.items,
                                  embedded_deltas(pass, layer), ids_of(pass, layer->table));
}

void mlp_declare(struct model *model, struct mlp *mlp, struct activation input,
                 const struct indexes *hidden)
{
    mlp->input = input;
    mlp->depth = hidden->count + 1;
    size_t inputs = input.width;
    for (size_t i = 0; i < mlp->depth; i++) {
        bool last = i == hidden->count;
        char name[NAME_BYTES];
        text_format(name, sizeof name, "deep.%zu", i);
        struct initializer like_pytorch = {0, (float)(1 / sqrt((double)inputs))};
        size_t outputs = last ? 1 : hidden->items[i];
        linear_declare(
            model, &mlp->layers[i],
            (struct linear_spec){name, inputs, outputs, !last, like_pytorch, like_pytorch});
        inputs = outputs;
    }
}

void mlp_forward(struct pass *pass, const struct mlp *mlp)
{
    struct matrix y = stack_forward(pass, mlp->layers, mlp->depth, pass_values(pass, mlp->input));
    pass->backend->add(pass_logits(pass), y, 1);
}

void mlp_backward(struct pass *pass, const struct mlp *mlp)
{
    stack_backward(pass, mlp->layers, mlp->depth, mlp->input, pass_logit_deltas(pass));
}

void fm_declare(struct model *model, struct fm *layer, const struct embedding *input)
{
    layer->input = input;
    layer->sums = model_add_activation(model, input->dim);
    layer->scratch = model_add_activation(model, input->dim);
}

void fm_forward(struct pass *pass, const struct fm *layer)
{
    pass->backend->fm_forward(pass_logits(pass), pass_values(pass, layer->sums),
                              pass_values(pass, layer->scratch), embedded_rows(pass, layer->input));
}

void fm_backward(struct pass *pass, const struct fm *layer)
{
    pass->backend->fm_backward(embedded_deltas(pass, layer->input), pass_logit_deltas(pass),
                               pass_values(pass, layer->sums), embedded_rows(pass, layer->input));
}
