/* Tensors are declared under PyTorch's names and shapes and lie end to end in the order of their
 * declaration, which checkpoints rely on. A backward pass sets its layer's gradients and dx. */
#include "common/model/dense_layers.h"

#include <assert.h>
#include <math.h>

#include "common/base/random.h"
#include "common/base/text.h"

/* Declares LAYER.PART, and returns its offset in the dense weights. */
static size_t add_tensor(struct model *model, const char *layer, const char *part,
                         struct tensor_spec spec)
{
    size_t offset = schema_dense_count(&model->schema);
    text_format(spec.name, sizeof spec.name, "%s.%s", layer, part);
    schema_add_tensor(&model->schema, spec, &model->failure);
    return offset;
}

void linear_declare(struct model *model, struct linear *layer, struct linear_spec spec)
{
    struct tensor_spec weight = {.rows = spec.outputs,
                                 .columns = spec.inputs,
                                 .initializer = spec.weight,
                                 .kind = TENSOR_WEIGHT};
    struct tensor_spec bias = {.rows = spec.outputs, .initializer = spec.bias, .kind = TENSOR_BIAS};
    size_t first = model->schema.tensor_count;
    layer->inputs = spec.inputs;
    layer->weight = add_tensor(model, spec.name, "weight", weight);
    layer->bias = add_tensor(model, spec.name, "bias", bias);
    layer->relu = spec.relu;
    model->tensor_axes[first][0] = model->tensor_axes[first + 1][0] = spec.output_axis;
    model->tensor_axes[first][1] = spec.input_axis;
    layer->output = model_add_activation(model, spec.outputs);
}

void linear_declare_numbered(struct model *model, struct linear *layer, const char *prefix,
                             size_t number, struct linear_spec spec)
{
    char name[NAME_BYTES];
    text_format(name, sizeof name, "%s.%zu", prefix, number);
    spec.name = name;
    spec.weight = spec.bias = (struct initializer){0, (float)(1 / sqrt((double)spec.inputs))};
    linear_declare(model, layer, spec);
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
    assert(x.columns == layer->inputs);
    struct matrix y = pass_values(pass, layer->output);
    COMPUTE(pass, linear_forward, y, x, affine_in(pass->buffers.weights, layer), layer->relu);
    return y;
}

void linear_backward(struct pass *pass, const struct linear *layer, struct matrix x,
                     struct matrix dx, struct matrix dy)
{
    COMPUTE(pass, linear_backward, dx, affine_in(pass->buffers.dense_gradient, layer), dy, x,
            affine_in(pass->buffers.weights, layer), layer->follows_relu);
}

static void norm_declare(struct model *model, struct norm *norm, size_t number, size_t width)
{
    struct tensor_spec ones = {.rows = width, .initializer.center = 1, .kind = TENSOR_BIAS};
    struct tensor_spec zeros = {.rows = width, .kind = TENSOR_BIAS};
    char name[NAME_BYTES];
    text_format(name, sizeof name, "norm.%zu", number);
    norm->first = add_tensor(model, name, "weight", ones);
    add_tensor(model, name, "bias", zeros);
    ones.kind = zeros.kind = TENSOR_STATISTIC;
    add_tensor(model, name, "running_mean", zeros);
    add_tensor(model, name, "running_var", ones);
    norm->inverses = model_add_activation(model, width);
    norm->output = model_add_activation(model, width);
}

static struct normaliser normaliser_in(const float *block, const struct norm *norm)
{
    float *first = (float *)block + norm->first;
    size_t width = norm->output.width;
    return (struct normaliser){first, first + width, first + 2 * width, first + 3 * width};
}

static struct matrix norm_forward(struct pass *pass, const struct norm *norm, struct matrix x)
{
    struct matrix y = pass_values(pass, norm->output);
    const float *gradient = pass->buffers.dense_gradient;
    struct normaliser batch = gradient ? normaliser_in(gradient, norm) : (struct normaliser){0};
    COMPUTE(pass, norm_forward, y, x, normaliser_in(pass->buffers.weights, norm), batch,
            pass_values(pass, norm->inverses).values, (float)pass_gradient_factor(pass));
    return y;
}

/* The mask follows from the seed and the batch's place, so any thread would make the same. */
static void drop(struct pass *pass, const struct stack *stack, size_t layer, struct matrix x)
{
    const struct model_settings *settings = pass->model->settings;
    if (!pass->buffers.dense_gradient || layer >= stack->regularised || settings->dropout == 0) {
        return;
    }
    const struct batch_place *place = &pass->batch->place;
    uint64_t seed = random_at(random_at(hash_mix(settings->seed), place->epoch), place->round);
    COMPUTE(pass, dropout, x,
            (struct dropout_mask){random_at(random_at(seed, place->slice), layer),
                                  (uint32_t)lround(settings->dropout * 65536),
                                  (float)(1 / (1 - settings->dropout))});
}

void stack_declare(struct model *model, struct stack *stack, struct stack_spec spec)
{
    assert(spec.hidden->count <= HIDDEN_LAYERS_MAX);
    stack->depth = spec.hidden->count + 1;
    stack->regularised = spec.regularises ? spec.hidden->count : 0;
    stack->normalised = model->settings->batch_norm ? stack->regularised : 0;
    for (size_t i = 0, inputs = spec.inputs; i < stack->depth; i++) {
        bool last = i == spec.hidden->count;
        bool normalised = i < stack->normalised;
        struct linear_spec layer = {.inputs = inputs,
                                    .outputs = last ? spec.outputs : spec.hidden->items[i],
                                    .relu = last ? spec.relu : !normalised,
                                    .input_axis = i == 0 ? spec.input_axis : AXIS_FIXED};
        linear_declare_numbered(model, &stack->layers[i], spec.name, i, layer);
        stack->layers[i].follows_relu = i > 0;
        if (normalised) {
            norm_declare(model, &stack->norms[i], i, layer.outputs);
        }
        inputs = layer.outputs;
    }
}

struct matrix stack_forward(struct pass *pass, const struct stack *stack, struct matrix x)
{
    for (size_t i = 0; i < stack->depth; i++) {
        x = linear_forward(pass, &stack->layers[i], x);
        if (i < stack->normalised) {
            x = norm_forward(pass, &stack->norms[i], x);
        }
        drop(pass, stack, i, x);
    }
    return x;
}

static struct activation output_of(const struct stack *stack, size_t i)
{
    return i < stack->normalised ? stack->norms[i].output : stack->layers[i].output;
}

void stack_backward(struct pass *pass, const struct stack *stack, struct matrix x, struct matrix dx,
                    struct matrix dy)
{
    const struct linear *top = &stack->layers[stack->depth - 1];
    if (top->relu) {
        COMPUTE(pass, relu_backward, dy, pass_values(pass, top->output));
    }
    for (size_t i = stack->depth; i-- > 0;) {
        const struct linear *layer = &stack->layers[i];
        bool normalised = i < stack->normalised;
        struct matrix below = i > 0 ? pass_values(pass, output_of(stack, i - 1)) : x;
        struct matrix deltas = i > 0 ? pass_deltas(pass, output_of(stack, i - 1)) : dx;
        drop(pass, stack, i, dy);
        if (normalised) {
            const struct norm *norm = &stack->norms[i];
            COMPUTE(pass, norm_backward, dy, pass_values(pass, layer->output),
                    normaliser_in(pass->buffers.weights, norm),
                    normaliser_in(pass->buffers.dense_gradient, norm),
                    pass_values(pass, norm->inverses).values);
        }
        linear_backward(pass, layer, below, deltas, dy);
        /* Normalising cancels the bias. Adam would blow the rounding errors of its gradient up. */
        if (normalised) {
            COMPUTE(pass, clear, pass->buffers.dense_gradient + layer->bias, layer->output.width);
        }
        dy = deltas;
    }
}

void mlp_declare(struct model *model, struct mlp *mlp, struct activation input)
{
    mlp->input = input;
    stack_declare(model, &mlp->stack,
                  (struct stack_spec){.name = "deep",
                                      .inputs = input.width,
                                      .hidden = &model->settings->hidden,
                                      .outputs = 1,
                                      .regularises = true,
                                      .input_axis = input.axis});
}

void mlp_forward(struct pass *pass, const struct mlp *mlp)
{
    struct matrix y = stack_forward(pass, &mlp->stack, pass_values(pass, mlp->input));
    COMPUTE(pass, add, pass_logits(pass), y, 1);
}

void mlp_backward(struct pass *pass, const struct mlp *mlp)
{
    stack_backward(pass, &mlp->stack, pass_values(pass, mlp->input), pass_deltas(pass, mlp->input),
                   pass_logit_deltas(pass));
}
