#include "common/model/graph/operations.h"

static struct loss_terms terms_of(const struct op_call *call)
{
    return (struct loss_terms){.losses = call->buffers->losses,
                               .example_weights = call->buffers->example_weights,
                               .weight = call->node->factor,
                               .example_share = call->example_share};
}

static struct matrix labels_of(const struct op_call *call)
{
    struct matrix labels = call->buffers->labels;
    return (struct matrix){labels.values + call->node->first, labels.rows, 1, labels.stride};
}

static void binary_backward(const struct op_call *call)
{
    COMPUTE(call, binary_loss, call->dx[0], call->x[0], labels_of(call), terms_of(call));
}

void op_binary_loss(struct graph *graph, struct value x, size_t label, double weight)
{
    static const struct operation BINARY = {.backward = binary_backward, .is_loss = true};
    graph_add_node(graph, (struct node){&BINARY,
                                        {x},
                                        1,
                                        graph_add_buffer(graph, ROWS_OF_EXAMPLES, 1),
                                        .first = label,
                                        .factor = weight});
}

static void squared_backward(const struct op_call *call)
{
    COMPUTE(call, squared_loss, call->dx[0], call->x[0], labels_of(call), terms_of(call));
}

void op_squared_loss(struct graph *graph, struct value x, size_t label, double weight)
{
    static const struct operation SQUARED = {.backward = squared_backward, .is_loss = true};
    graph_add_node(graph, (struct node){&SQUARED,
                                        {x},
                                        1,
                                        graph_add_buffer(graph, ROWS_OF_EXAMPLES, 1),
                                        .first = label,
                                        .factor = weight});
}

/* The items serve as a linear layer's weights. `kept` is the scores [examples, examples], which
 * become their deltas, and y is scratch memory. */
static void retrieval_backward(const struct op_call *call)
{
    size_t examples = call->y.rows;
    struct matrix scores = {call->kept.values, examples, examples, examples};
    struct affine items = {call->x[1], NULL};
    COMPUTE(call, linear_forward, scores, call->x[0], items, false);
    COMPUTE(call, retrieval_loss, scores, call->dx[2], call->y.values, call->x[2],
            (struct slots){call->ids, call->node->first, 1}, terms_of(call));
    COMPUTE(call, linear_backward, call->dx[0], (struct affine){call->dx[1], NULL}, scores,
            call->x[0], items, false);
}

void op_retrieval_loss(struct graph *graph, struct retrieval_spec spec)
{
    static const struct operation RETRIEVAL = {.backward = retrieval_backward, .is_loss = true};
    struct value frequencies = op_embed(graph, spec.frequencies, spec.slot, 1);
    size_t square = graph_add_row_set(graph, (struct row_set){.is_square = true});
    struct value scores = graph_add_buffer(graph, square, 1);
    graph_add_node(graph, (struct node){&RETRIEVAL,
                                        {spec.queries, spec.items, frequencies},
                                        3,
                                        graph_add_buffer(graph, ROWS_OF_EXAMPLES, 1),
                                        scores,
                                        .has_table = true,
                                        .table = spec.frequencies,
                                        .first = spec.slot,
                                        .factor = spec.weight});
}
