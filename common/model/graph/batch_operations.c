#include "common/model/graph/operations.h"

static void numbers_forward(const struct op_call *call)
{
    struct matrix numbers = call->buffers->numbers;
    numbers.values += call->node->first;
    numbers.columns = call->y.columns;
    COMPUTE(call, copy, call->y, numbers);
}

struct value op_numbers(struct graph *graph, size_t first, size_t width)
{
    static const struct operation NUMBERS = {numbers_forward, .movable = true};
    return graph_add_node(
        graph, (struct node){&NUMBERS, .first = first,
                             .output = graph_add_buffer(graph, ROWS_OF_EXAMPLES, width)});
}

static size_t table_width(const struct graph *graph, size_t table)
{
    return graph->failed ? 1 : graph->schema->tables[table].width;
}

static struct slots slots_of(const struct op_call *call)
{
    return (struct slots){call->ids, call->node->first, call->node->count};
}

static void embed_forward(const struct op_call *call)
{
    COMPUTE(call, embed_forward, call->y, call->embeddings, slots_of(call));
}

static void embed_backward(const struct op_call *call)
{
    COMPUTE(call, embed_backward, call->embedding_gradients, call->dy, slots_of(call));
}

struct value op_embed(struct graph *graph, size_t table, size_t first_slot, size_t slots)
{
    static const struct operation EMBED = {embed_forward, embed_backward, .movable = true};
    struct value y = graph_add_buffer(graph, ROWS_OF_EXAMPLES, slots * table_width(graph, table));
    return graph_add_node(graph,
                          (struct node){&EMBED, .output = y, .has_table = true, .table = table,
                                        .first = first_slot, .count = slots});
}

static void sum_forward(const struct op_call *call)
{
    COMPUTE(call, pool_forward, call->y, call->embeddings, call->ids);
}

static void sum_backward(const struct op_call *call)
{
    COMPUTE(call, pool_backward, call->embedding_gradients, call->dy, call->ids);
}

struct value op_embed_sum(struct graph *graph, size_t table)
{
    static const struct operation SUM = {sum_forward, sum_backward, .movable = true};
    struct value y = graph_add_buffer(graph, ROWS_OF_EXAMPLES, table_width(graph, table));
    return graph_add_node(graph,
                          (struct node){&SUM, .output = y, .has_table = true, .table = table});
}

static void items_forward(const struct op_call *call)
{
    COMPUTE(call, items_forward, call->y, call->embeddings, slots_of(call), call->segments);
}

static void items_backward(const struct op_call *call)
{
    COMPUTE(call, items_backward, call->embedding_gradients, call->dy, slots_of(call),
            call->segments);
}

struct value op_embed_items(struct graph *graph, size_t table, size_t rows)
{
    static const struct operation ITEMS = {items_forward, items_backward, .movable = true};
    struct value y = graph_add_buffer(graph, rows, table_width(graph, table));
    return graph_add_node(graph,
                          (struct node){&ITEMS, .output = y, .segments = rows, .has_table = true,
                                        .table = table, .first = graph->row_sets.items[rows].slot,
                                        .count = 1});
}

static void id_pairs_forward(const struct op_call *call)
{
    COMPUTE(call, id_fm_forward, call->y, call->x[0], call->embeddings, call->ids);
}

static void id_pairs_backward(const struct op_call *call)
{
    COMPUTE(call, id_fm_backward, call->embedding_gradients, call->dy, call->x[0], call->embeddings,
            call->ids);
}

struct value op_id_pairs(struct graph *graph, size_t table, struct value sums)
{
    static const struct operation PAIRS = {id_pairs_forward, id_pairs_backward,
                                           .deltas = DELTAS_NONE};
    return graph_add_node(graph, (struct node){&PAIRS,
                                               {sums},
                                               1,
                                               graph_add_buffer(graph, ROWS_OF_EXAMPLES, 1),
                                               .has_table = true,
                                               .table = table});
}
