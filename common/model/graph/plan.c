/* All values lie in one block, and all deltas in another of the same layout: the row sets in order,
 * and within each its buffers, results first.
 *
 * A value's deltas are the sum of what its readers give. The plan follows the backward pass on
 * paper. The first reader to run writes them directly, as does any whose kernel adds; the others
 * write to scratch memory, which is then added. So a chain of layers clears and adds nothing. */
#include "common/model/graph/plan.h"

static struct buffer *buffer_of(struct graph *graph, struct value value)
{
    return &graph->buffers.items[value.buffer];
}

static struct buffer *root_of(struct graph *graph, struct value value)
{
    return &graph->buffers.items[buffer_of(graph, value)->parent];
}

static void mark_needed(struct graph *graph)
{
    for (size_t b = 0; b < graph->buffers.count; b++) {
        struct buffer *buffer = &graph->buffers.items[b];
        buffer->needed = buffer->is_result;
        buffer->readers = 0;
        buffer->has_deltas = buffer->gated = false;
    }
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const struct node *node = &graph->nodes.items[n];
        struct buffer *output = buffer_of(graph, node->output);
        output->needed |= root_of(graph, node->output)->needed;
        for (size_t i = 0; i < node->input_count; i++) {
            struct buffer *input = buffer_of(graph, node->inputs[i]);
            input->needed |= output->needed;
            input->readers += input != output;
        }
    }
}

/* One for each input's position and each row set, since no node needs more at once. */
struct scratch {
    size_t buffers[NODE_INPUTS_MAX];
};

static struct value take_scratch(struct graph *graph, struct scratch *scratches, size_t position,
                                 struct value input)
{
    size_t rows = graph_rows_of(graph, input);
    size_t *buffer = &scratches[rows].buffers[position];
    if (*buffer == 0) {
        *buffer = graph_add_buffer(graph, rows, 0).buffer;
    }
    graph->buffers.items[*buffer].width = MAX(graph->buffers.items[*buffer].width, input.width);
    return (struct value){.buffer = *buffer, .width = input.width};
}

static struct route route_deltas(struct graph *graph, const struct node *node, struct value input)
{
    struct buffer *root = root_of(graph, input);
    if (!buffer_of(graph, input)->needs_deltas) {
        return (struct route){.kind = ROUTE_DISCARD};
    }
    bool is_first = !root->has_deltas;
    root->has_deltas = true;
    if (node->operation->deltas == DELTAS_ADD) {
        return (struct route){.kind = ROUTE_DIRECT, .clears = is_first};
    }
    if (is_first && input.width == root->width) {
        root->gated = node->operation->can_gate && root->rectified && root->readers == 1;
        return (struct route){.kind = ROUTE_DIRECT};
    }
    return (struct route){.kind = ROUTE_ADD, .clears = is_first};
}

static void plan_backward(struct graph *graph, struct scratch *scratches)
{
    graph->has_idle_weights = false;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        struct node *node = &graph->nodes.items[n];
        const struct operation *operation = node->operation;
        bool trains =
            node->has_weights || (node->has_table && !graph->schema->tables[node->table].frozen);
        for (size_t i = 0; i < node->input_count; i++) {
            trains |= buffer_of(graph, node->inputs[i])->needs_deltas;
        }
        node->runs_backward =
            operation->is_loss || (trains && root_of(graph, node->output)->has_deltas);
        graph->has_idle_weights |= node->has_weights && !node->runs_backward;
        if (!node->runs_backward || operation->deltas == DELTAS_NONE) {
            continue;
        }
        for (size_t i = 0; i < node->input_count; i++) {
            struct route *route = &node->routes[i];
            struct value scratch = route->scratch; /* from an earlier plan */
            *route = route_deltas(graph, node, node->inputs[i]);
            if (route->kind == ROUTE_ADD ||
                (route->kind == ROUTE_DISCARD && !operation->can_gate)) {
                route->scratch =
                    scratch.width ? scratch : take_scratch(graph, scratches, i, node->inputs[i]);
            }
        }
    }
}

static void place_buffers(struct graph *graph, bool results)
{
    for (size_t b = 0; b < graph->buffers.count; b++) {
        struct buffer *buffer = &graph->buffers.items[b];
        if (buffer->parent == b && buffer->is_result == results) {
            buffer->offset = graph->row_sets.items[buffer->rows].width;
            graph->row_sets.items[buffer->rows].width += buffer->width;
        }
    }
}

bool graph_plan(struct graph *graph, struct error *error)
{
    struct scratch *scratches = allocate(graph->row_sets.count, sizeof *scratches, error);
    TRY(scratches);
    if (!graph->failed) {
        mark_needed(graph);
        plan_backward(graph, scratches);
    }
    free(scratches);
    if (graph->failed) {
        *error = graph->error;
        return false;
    }
    for (size_t r = 0; r < graph->row_sets.count; r++) {
        graph->row_sets.items[r].width = 0;
    }
    place_buffers(graph, true);
    graph->result_width = graph->row_sets.items[ROWS_OF_EXAMPLES].width;
    place_buffers(graph, false);
    return true;
}
