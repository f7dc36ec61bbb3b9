#include "common/model/graph/operations.h"

/* The node's part of a block laid out like the dense weights. `flag` says that it has a bias. */
static struct affine affine_in(const float *block, const struct op_call *call)
{
    size_t inputs = call->x[0].columns;
    struct matrix weight = {(float *)block, call->y.columns, inputs, inputs};
    return (struct affine){weight, call->node->flag ? weight.values + weight.rows * inputs : NULL};
}

static void linear_forward(const struct op_call *call)
{
    COMPUTE(call, linear_forward, call->y, call->x[0], affine_in(call->weights, call),
            call->node->relu);
}

/* Adam would blow up the rounding errors in the gradient of a bias that has no effect. */
static void linear_backward(const struct op_call *call)
{
    struct affine gradients = affine_in(call->gradients, call);
    if (call->node->holds_bias) {
        COMPUTE(call, clear, gradients.bias, call->y.columns);
        gradients.bias = NULL;
    }
    COMPUTE(call, linear_backward, call->dx[0], gradients, call->dy, call->x[0],
            affine_in(call->weights, call), call->gates_input);
}

struct value op_linear(struct graph *graph, struct value x, struct linear_spec spec)
{
    static const struct operation LINEAR = {linear_forward, linear_backward, .can_gate = true};
    struct tensor_spec weight = {.rows = spec.outputs,
                                 .columns = x.width,
                                 .initializer = spec.weight,
                                 .kind = TENSOR_WEIGHT};
    struct tensor_spec bias = {.rows = spec.outputs, .initializer = spec.bias, .kind = TENSOR_BIAS};
    size_t weights = graph_add_tensor(graph, spec.name, "weight", weight,
                                      (struct tensor_axes){spec.output_axis, x.axis});
    if (!spec.lacks_bias) {
        graph_add_tensor(graph, spec.name, "bias", bias,
                         (struct tensor_axes){.rows = spec.output_axis});
    }
    struct value y = graph_add_buffer(graph, graph_rows_of(graph, x), spec.outputs);
    y.axis = spec.output_axis;
    return graph_add_node(graph, (struct node){&LINEAR,
                                               {x},
                                               1,
                                               y,
                                               .has_weights = true,
                                               .weights = weights,
                                               .flag = !spec.lacks_bias,
                                               .relu = spec.relu,
                                               .holds_bias = spec.holds_bias});
}

static size_t add_vector(struct graph *graph, const char *name, const char *part, size_t width,
                         float start, enum tensor_kind kind)
{
    struct tensor_spec vector = {.rows = width, .initializer.center = start, .kind = kind};
    return graph_add_tensor(graph, name, part, vector, (struct tensor_axes){0});
}

static struct normaliser normaliser_in(const float *block, size_t width)
{
    float *first = (float *)block;
    return (struct normaliser){first, first + width, first + 2 * width, first + 3 * width};
}

/* The first row of `kept` has the inverses of the deviations. */
static void batch_norm_forward(const struct op_call *call)
{
    size_t width = call->y.columns;
    struct normaliser batch =
        call->trains ? normaliser_in(call->gradients, width) : (struct normaliser){0};
    float factor = call->example_share == 1 ? (float)call->y.rows : 1;
    COMPUTE(call, norm_forward, call->y, call->x[0], normaliser_in(call->weights, width), batch,
            call->kept.values, factor, call->node->relu);
}

static void batch_norm_backward(const struct op_call *call)
{
    size_t width = call->y.columns;
    COMPUTE(call, norm_backward, call->dx[0], call->dy, call->x[0],
            normaliser_in(call->weights, width), normaliser_in(call->gradients, width),
            call->kept.values);
}

struct value op_batch_norm(struct graph *graph, struct value x, const char *name, bool relu)
{
    static const struct operation BATCH_NORM = {.forward = batch_norm_forward, batch_norm_backward};
    size_t weights = add_vector(graph, name, "weight", x.width, 1, TENSOR_BIAS);
    add_vector(graph, name, "bias", x.width, 0, TENSOR_BIAS);
    add_vector(graph, name, "running_mean", x.width, 0, TENSOR_STATISTIC);
    add_vector(graph, name, "running_var", x.width, 1, TENSOR_STATISTIC);
    return graph_add_node(graph,
                          (struct node){&BATCH_NORM,
                                        {x},
                                        1,
                                        .kept = graph_add_buffer(graph, ROWS_OF_EXAMPLES, x.width),
                                        .has_weights = true,
                                        .weights = weights,
                                        .relu = relu});
}

/* A vector, as every row of a matrix like y. */
static struct matrix in_every_row(const float *vector, struct matrix y)
{
    return (struct matrix){(float *)vector, y.rows, y.columns, 0};
}

static void scale_shift_forward(const struct op_call *call)
{
    COMPUTE(call, multiply_add, call->y, call->x[0], in_every_row(call->weights, call->y),
            in_every_row(call->weights + call->y.columns, call->y));
}

static void scale_shift_backward(const struct op_call *call)
{
    COMPUTE(call, multiply_add, call->dx[0], call->dy, call->x[0], NO_MATRIX);
    COMPUTE(call, sum_columns, call->gradients, call->dx[0]);
    COMPUTE(call, sum_columns, call->gradients + call->y.columns, call->dy);
    COMPUTE(call, multiply_add, call->dx[0], call->dy, in_every_row(call->weights, call->y),
            NO_MATRIX);
}

struct value op_scale_shift(struct graph *graph, struct value x, const char *name)
{
    static const struct operation SCALE_SHIFT = {.forward = scale_shift_forward,
                                                 scale_shift_backward};
    size_t weights = add_vector(graph, name, "weight", x.width, 1, TENSOR_BIAS);
    add_vector(graph, name, "bias", x.width, 0, TENSOR_BIAS);
    return graph_add_node(
        graph, (struct node){&SCALE_SHIFT, {x}, 1, .has_weights = true, .weights = weights});
}
