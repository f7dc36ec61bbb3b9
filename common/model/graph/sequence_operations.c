#include "common/model/graph/operations.h"

static void pool_forward(const struct op_call *call)
{
    COMPUTE(call, sum_items, call->y, call->x[0], call->segments, call->node->flag);
}

static void pool_backward(const struct op_call *call)
{
    COMPUTE(call, repeat, call->dx[0], call->dy, call->segments, call->node->flag);
}

struct value op_pool(struct graph *graph, struct value items, bool means)
{
    static const struct operation POOL = {pool_forward, pool_backward, .movable = true};
    struct value y = graph_add_buffer(graph, ROWS_OF_EXAMPLES, items.width);
    return graph_add_node(
        graph, (struct node){
                   &POOL, {items}, 1, y, .segments = graph_rows_of(graph, items), .flag = means});
}

static void softmax_forward(const struct op_call *call)
{
    COMPUTE(call, softmax_forward, call->y, call->x[0], call->segments);
}

static void softmax_backward(const struct op_call *call)
{
    COMPUTE(call, softmax_backward, call->dx[0], call->dy, call->y, call->segments);
}

struct value op_softmax_items(struct graph *graph, struct value scores)
{
    static const struct operation SOFTMAX = {.forward = softmax_forward, softmax_backward};
    return graph_add_node(
        graph, (struct node){&SOFTMAX, {scores}, 1, .segments = graph_rows_of(graph, scores)});
}

static void append_forward(const struct op_call *call)
{
    COMPUTE(call, append, call->y, call->x[0], call->x[1], call->segments, false);
}

static void append_backward(const struct op_call *call)
{
    COMPUTE(call, append, call->dy, call->dx[0], call->dx[1], call->segments, true);
}

struct value op_append(struct graph *graph, struct value items, struct value last)
{
    static const struct operation APPEND = {.forward = append_forward, append_backward};
    struct row_set longer = graph->row_sets.items[graph_rows_of(graph, items)];
    longer.extra++;
    size_t rows = graph_add_row_set(graph, longer);
    return graph_add_node(graph, (struct node){&APPEND,
                                               {items, last},
                                               2,
                                               graph_add_buffer(graph, rows, items.width),
                                               .segments = rows});
}

static void positions_forward(const struct op_call *call)
{
    COMPUTE(call, positions, call->y, call->segments);
}

struct value op_positions(struct graph *graph, size_t rows)
{
    static const struct operation POSITIONS = {.forward = positions_forward};
    const struct row_set *set = &graph->row_sets.items[rows];
    return graph_add_node(
        graph,
        (struct node){&POSITIONS, .output = graph_add_buffer(graph, rows, set->length + set->extra),
                      .segments = rows});
}

static void compare_forward(const struct op_call *call)
{
    COMPUTE(call, compare_forward, call->y, call->x[0], call->x[1], call->segments);
}

static void compare_backward(const struct op_call *call)
{
    COMPUTE(call, compare_backward, call->dx[0], call->dx[1], call->dy, call->x[0], call->x[1],
            call->segments);
}

struct value op_compare(struct graph *graph, struct value query, struct value keys)
{
    static const struct operation COMPARE = {.forward = compare_forward, compare_backward};
    size_t rows = graph_rows_of(graph, keys);
    return graph_add_node(graph, (struct node){&COMPARE,
                                               {query, keys},
                                               2,
                                               graph_add_buffer(graph, rows, 4 * keys.width),
                                               .segments = rows});
}

static void attention_forward(const struct op_call *call)
{
    COMPUTE(call, attention_forward, call->y, call->kept, call->x[0], call->segments);
}

static void attention_backward(const struct op_call *call)
{
    COMPUTE(call, attention_backward, call->dx[0], call->dy, call->y, call->kept, call->x[0],
            call->segments);
}

struct value op_self_attention(struct graph *graph, struct value x, size_t heads)
{
    static const struct operation ATTENTION = {attention_forward, attention_backward,
                                               .deltas = DELTAS_ADD};
    size_t rows = graph_rows_of(graph, x);
    struct value kept = graph_add_buffer(graph, rows, heads);
    return graph_add_node(graph, (struct node){&ATTENTION,
                                               {x},
                                               1,
                                               graph_add_buffer(graph, rows, x.width / 3),
                                               kept,
                                               .segments = rows});
}
