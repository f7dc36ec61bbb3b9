#include "common/model/graph/operations.h"

#include <math.h>

#include "common/base/random.h"

/* ---- Moving values ---- */

static void copy_forward(const struct op_call *call)
{
    COMPUTE(call, copy, call->y, call->x[0]);
}

static void copy_backward(const struct op_call *call)
{
    COMPUTE(call, copy, call->dx[0], call->dy);
}

static const struct operation COPY = {.forward = copy_forward, copy_backward};

struct value op_copy(struct graph *graph, struct value x)
{
    return graph_add_node(graph, (struct node){&COPY, {x}, .input_count = 1});
}

struct value op_result(struct graph *graph, struct value x)
{
    struct value result = op_copy(graph, x);
    graph->buffers.items[result.buffer].is_result = !graph->failed;
    return result;
}

struct value op_concat(struct graph *graph, const struct value *parts, size_t count)
{
    if (count == 1) {
        return parts[0];
    }
    size_t width = 0;
    for (size_t i = 0; i < count; i++) {
        width += parts[i].width;
    }
    struct value whole = graph_add_buffer(graph, graph_rows_of(graph, parts[0]), width);
    for (size_t i = 0, first = 0; i < count && !graph->failed; first += parts[i++].width) {
        struct buffer *part = &graph->buffers.items[parts[i].buffer];
        if (part->movable && parts[i].width == part->width) {
            part->movable = false;
            part->parent = whole.buffer;
            part->first = first;
            graph->buffers.items[whole.buffer].needs_deltas |= part->needs_deltas;
        } else {
            graph_add_node(
                graph,
                (struct node){
                    &COPY, {parts[i]}, 1, .output = value_columns(whole, first, parts[i].width)});
        }
    }
    return whole;
}

/* y has no gaps between its rows, so it can take any shape. */
static struct matrix shaped_as(struct matrix y, struct matrix x)
{
    return (struct matrix){y.values, x.rows, x.columns, x.columns};
}

static void reshape_forward(const struct op_call *call)
{
    COMPUTE(call, copy, shaped_as(call->y, call->x[0]), call->x[0]);
}

static void reshape_backward(const struct op_call *call)
{
    COMPUTE(call, copy, call->dx[0], shaped_as(call->dy, call->x[0]));
}

struct value op_reshape(struct graph *graph, struct value x, size_t rows, size_t width)
{
    static const struct operation RESHAPE = {.forward = reshape_forward, reshape_backward};
    return graph_add_node(
        graph, (struct node){&RESHAPE, {x}, 1, .output = graph_add_buffer(graph, rows, width)});
}

/* ---- Value by value ---- */

static void add_forward(const struct op_call *call)
{
    COMPUTE(call, copy, call->y, call->x[0]);
    COMPUTE(call, add, call->y, call->x[1]);
}

static void add_backward(const struct op_call *call)
{
    COMPUTE(call, copy, call->dx[0], call->dy);
    COMPUTE(call, copy, call->dx[1], call->dy);
}

struct value op_add(struct graph *graph, struct value a, struct value b)
{
    static const struct operation ADD = {.forward = add_forward, add_backward};
    return graph_add_node(graph, (struct node){&ADD, {a, b}, .input_count = 2});
}

static void scale_forward(const struct op_call *call)
{
    COMPUTE(call, scale, call->y, call->x[0], (float)call->node->factor);
}

static void scale_backward(const struct op_call *call)
{
    COMPUTE(call, scale, call->dx[0], call->dy, (float)call->node->factor);
}

struct value op_scale(struct graph *graph, struct value x, double factor)
{
    static const struct operation SCALE = {.forward = scale_forward, scale_backward};
    return factor == 1 ? x : graph_add_node(graph, (struct node){&SCALE, {x}, 1, .factor = factor});
}

/* The third input is optional. */
static void multiply_forward(const struct op_call *call)
{
    COMPUTE(call, multiply_add, call->y, call->x[0], call->x[1], call->x[2]);
}

static void multiply_backward(const struct op_call *call)
{
    COMPUTE(call, multiply_add, call->dx[0], call->dy, call->x[1], NO_MATRIX);
    COMPUTE(call, multiply_add, call->dx[1], call->dy, call->x[0], NO_MATRIX);
    if (call->x[2].values) {
        COMPUTE(call, copy, call->dx[2], call->dy);
    }
}

static const struct operation MULTIPLY = {.forward = multiply_forward, multiply_backward};

struct value op_multiply(struct graph *graph, struct value a, struct value b)
{
    return graph_add_node(graph, (struct node){&MULTIPLY, {a, b}, .input_count = 2});
}

struct value op_multiply_add(struct graph *graph, struct value a, struct value b, struct value c)
{
    return graph_add_node(graph, (struct node){&MULTIPLY, {a, b, c}, .input_count = 3});
}

static void activate_forward(const struct op_call *call)
{
    COMPUTE(call, activate_forward, call->y, call->x[0], (enum activation)call->node->first);
}

static void activate_backward(const struct op_call *call)
{
    COMPUTE(call, activate_backward, call->dx[0], call->dy, call->x[0], call->y,
            (enum activation)call->node->first);
}

struct value op_activate(struct graph *graph, struct value x, enum activation activation)
{
    static const struct operation ACTIVATE = {.forward = activate_forward, activate_backward};
    return activation == ACTIVATION_NONE
               ? x
               : graph_add_node(graph, (struct node){&ACTIVATE, {x}, 1, .first = activation});
}

/* The mask follows from the seed and the batch's place, so any thread would make the same. */
static void drop(const struct op_call *call, struct matrix x)
{
    double share = call->node->factor;
    COMPUTE(call, dropout, x,
            (struct dropout_mask){random_at(call->seed, call->node->first),
                                  (uint32_t)lround(share * 65536), (float)(1 / (1 - share))});
}

static void dropout_forward(const struct op_call *call)
{
    if (call->trains) {
        drop(call, call->y);
    }
}

static void dropout_backward(const struct op_call *call)
{
    drop(call, call->dy);
}

/* A ReLU's backward pass needs only to know where its output is above 0, which dropout keeps for
 * every value that still matters. */
struct value op_dropout(struct graph *graph, struct value x, double share, size_t number)
{
    static const struct operation DROPOUT = {dropout_forward, dropout_backward,
                                             .deltas = DELTAS_NONE};
    if (share == 0) {
        return x;
    }
    x = graph->buffers.items[x.buffer].rectified ? x : op_copy(graph, x);
    return graph_add_node(graph,
                          (struct node){&DROPOUT, {x}, 1, x, .first = number, .factor = share});
}

static void joint_logit_forward(const struct op_call *call)
{
    COMPUTE(call, joint_logit_forward, call->y, call->x[0], call->x[1]);
}

static void joint_logit_backward(const struct op_call *call)
{
    COMPUTE(call, joint_logit_backward, call->dx[0], call->dy, call->x[0], call->x[1]);
    COMPUTE(call, joint_logit_backward, call->dx[1], call->dy, call->x[1], call->x[0]);
}

struct value op_joint_logit(struct graph *graph, struct value a, struct value b)
{
    static const struct operation JOINT_LOGIT = {.forward = joint_logit_forward,
                                                 joint_logit_backward};
    return graph_add_node(graph, (struct node){&JOINT_LOGIT, {a, b}, .input_count = 2});
}

/* ---- Across a row ---- */

static struct value beside(struct graph *graph, struct value x, size_t width)
{
    return graph_add_buffer(graph, graph_rows_of(graph, x), width);
}

static void scale_rows_forward(const struct op_call *call)
{
    COMPUTE(call, scale_rows, call->y, call->x[0], call->x[1]);
}

static void scale_rows_backward(const struct op_call *call)
{
    COMPUTE(call, scale_rows, call->dx[0], call->dy, call->x[1]);
    COMPUTE(call, row_dots, call->dx[1], call->dy, call->x[0]);
}

struct value op_scale_rows(struct graph *graph, struct value x, struct value factors)
{
    static const struct operation SCALE_ROWS = {.forward = scale_rows_forward, scale_rows_backward};
    return graph_add_node(graph, (struct node){&SCALE_ROWS, {x, factors}, .input_count = 2});
}

static void dot_forward(const struct op_call *call)
{
    COMPUTE(call, row_dots, call->y, call->x[0], call->x[1]);
}

static void dot_backward(const struct op_call *call)
{
    COMPUTE(call, scale_rows, call->dx[0], call->x[1], call->dy);
    COMPUTE(call, scale_rows, call->dx[1], call->x[0], call->dy);
}

struct value op_dot(struct graph *graph, struct value a, struct value b)
{
    static const struct operation DOT = {.forward = dot_forward, dot_backward};
    return graph_add_node(graph, (struct node){&DOT, {a, b}, 2, .output = beside(graph, a, 1)});
}

static void softmax_forward(const struct op_call *call)
{
    COMPUTE(call, softmax_forward, call->y, call->x[0], NO_SEGMENTS);
}

static void softmax_backward(const struct op_call *call)
{
    COMPUTE(call, softmax_backward, call->dx[0], call->dy, call->y, NO_SEGMENTS);
}

struct value op_softmax(struct graph *graph, struct value x)
{
    static const struct operation SOFTMAX = {.forward = softmax_forward, softmax_backward};
    return graph_add_node(graph, (struct node){&SOFTMAX, {x}, .input_count = 1});
}

static void normalize_forward(const struct op_call *call)
{
    COMPUTE(call, normalize_forward, call->y, call->kept.values, call->x[0], call->node->flag);
}

static void normalize_backward(const struct op_call *call)
{
    COMPUTE(call, normalize_backward, call->dx[0], call->dy, call->y, call->kept.values,
            call->node->flag);
}

struct value op_normalize(struct graph *graph, struct value x, bool centers)
{
    static const struct operation NORMALIZE = {.forward = normalize_forward, normalize_backward};
    return graph_add_node(
        graph, (struct node){&NORMALIZE, {x}, 1, .kept = beside(graph, x, 1), .flag = centers});
}

/* `kept` is two matrices [rows, width], one after the other: the vectors' sums, and scratch. */
static struct matrix half_of_kept(const struct op_call *call, size_t half)
{
    size_t width = call->kept.columns / 2;
    return (struct matrix){call->kept.values + half * call->y.rows * width, call->y.rows, width,
                           width};
}

static void fm_forward(const struct op_call *call)
{
    COMPUTE(call, fm_forward, call->y, half_of_kept(call, 0), half_of_kept(call, 1), call->x[0]);
}

static void fm_backward(const struct op_call *call)
{
    COMPUTE(call, fm_backward, call->dx[0], call->dy, half_of_kept(call, 0), call->x[0]);
}

struct value op_fm(struct graph *graph, struct value x, size_t width)
{
    static const struct operation FM = {fm_forward, fm_backward, .deltas = DELTAS_ADD};
    struct value kept = beside(graph, x, 2 * width);
    return graph_add_node(graph, (struct node){&FM, {x}, 1, beside(graph, x, 1), .kept = kept});
}

static void dots_forward(const struct op_call *call)
{
    COMPUTE(call, dots_forward, call->y, call->x[0], call->node->count);
}

static void dots_backward(const struct op_call *call)
{
    COMPUTE(call, dots_backward, call->dx[0], call->dy, call->x[0], call->node->count);
}

struct value op_dots(struct graph *graph, struct value x, size_t width)
{
    static const struct operation DOTS = {dots_forward, dots_backward, .movable = true};
    size_t vectors = x.width / width;
    return graph_add_node(
        graph, (struct node){
                   &DOTS, {x}, 1, beside(graph, x, vectors * (vectors - 1) / 2), .count = width});
}
