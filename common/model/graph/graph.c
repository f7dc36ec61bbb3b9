#include "common/model/graph/graph.h"

#include "common/base/text.h"

/* Buffer 0 is the dummy that a failed graph hands out. */
bool graph_init(struct graph *graph, struct schema *schema, struct error *error)
{
    *graph = (struct graph){.schema = schema};
    TRY(ARRAY_PUSH(&graph->row_sets, (struct row_set){.extra = 1}, error));
    return ARRAY_PUSH(&graph->buffers, (struct buffer){0}, error);
}

void graph_close(struct graph *graph)
{
    free(graph->row_sets.items);
    free(graph->buffers.items);
    free(graph->nodes.items);
    free(graph->table_groups.items);
    free(graph->tensor_axes.items);
    *graph = (struct graph){0};
}

size_t graph_add_row_set(struct graph *graph, struct row_set rows)
{
    graph->failed = graph->failed || !ARRAY_PUSH(&graph->row_sets, rows, &graph->error);
    return graph->failed ? 0 : graph->row_sets.count - 1;
}

size_t graph_add_table(struct graph *graph, struct table_spec table, size_t group)
{
    graph->failed = graph->failed || !schema_add_table(graph->schema, table, &graph->error) ||
                    !ARRAY_PUSH(&graph->table_groups, (uint32_t)group, &graph->error);
    return graph->failed ? 0 : graph->table_groups.count - 1;
}

size_t graph_add_tensor(struct graph *graph, const char *layer, const char *part,
                        struct tensor_spec tensor, struct tensor_axes axes)
{
    size_t offset = graph->dense_count;
    text_format(tensor.name, sizeof tensor.name, "%s.%s", layer, part);
    graph->dense_count += tensor_size(&tensor);
    if (!graph->failed && graph->dense_count > DENSE_VALUES_MAX) {
        error_set(&graph->error, STATUS_TOO_LARGE, "the limit is %d dense weights",
                  DENSE_VALUES_MAX);
        graph->failed = true;
    }
    graph->failed = graph->failed || !schema_add_tensor(graph->schema, tensor, &graph->error) ||
                    !ARRAY_PUSH(&graph->tensor_axes, axes, &graph->error);
    return offset;
}

struct value graph_add_buffer(struct graph *graph, size_t rows, size_t width)
{
    size_t index = graph->buffers.count;
    struct buffer buffer = {.rows = rows, .width = width, .parent = index};
    const struct row_set *set = &graph->row_sets.items[rows];
    graph->example_values += width * (set->length + set->extra);
    graph->failed = graph->failed || !ARRAY_PUSH(&graph->buffers, buffer, &graph->error);
    return (struct value){.buffer = graph->failed ? 0 : index, .width = width};
}

struct value graph_add_node(struct graph *graph, struct node node)
{
    if (node.output.width == 0) {
        node.output =
            graph_add_buffer(graph, graph_rows_of(graph, node.inputs[0]), node.inputs[0].width);
        node.output.axis = node.inputs[0].axis;
    }
    if (!graph->failed && graph->nodes.count == NODES_MAX) {
        error_set(&graph->error, STATUS_TOO_LARGE, "the limit is %d operations", NODES_MAX);
        graph->failed = true;
    }
    graph->failed = graph->failed || !ARRAY_PUSH(&graph->nodes, node, &graph->error);
    if (graph->failed) {
        return node.output;
    }
    struct buffer *output = &graph->buffers.items[node.output.buffer];
    output->movable = node.operation->movable;
    output->rectified |= node.relu;
    output->needs_deltas |=
        node.has_weights || (node.has_table && !graph->schema->tables[node.table].frozen);
    for (size_t i = 0; i < node.input_count; i++) {
        output->needs_deltas |= graph->buffers.items[node.inputs[i].buffer].needs_deltas;
    }
    return node.output;
}

bool graph_join_rows(struct graph *graph, struct value a, struct value b)
{
    struct row_set left = graph->row_sets.items[graph_rows_of(graph, a)];
    struct row_set right = graph->row_sets.items[graph_rows_of(graph, b)];
    TRY(left.length == right.length && left.extra == right.extra);
    for (size_t i = 0; left.leader != right.leader && i < graph->row_sets.count; i++) {
        struct row_set *set = &graph->row_sets.items[i];
        if (set->length > 0 && set->leader == MAX(left.leader, right.leader)) {
            set->leader = MIN(left.leader, right.leader);
        }
    }
    return true;
}

bool graph_depends_on(const struct graph *graph, struct value value, struct value source)
{
    bool *reached = allocate(graph->buffers.count, sizeof *reached, &(struct error){0});
    if (!reached) {
        return false;
    }
    reached[source.buffer] = true;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = &graph->nodes.items[n];
        size_t output = node->output.buffer;
        for (size_t i = 0; !node->operation->is_loss && i < node->input_count; i++) {
            reached[output] |= reached[node->inputs[i].buffer];
        }
        reached[graph->buffers.items[output].parent] |= reached[output];
    }
    bool depends = reached[value.buffer];
    free(reached);
    return depends;
}

struct shape graph_shape(const struct graph *graph, struct value value)
{
    const struct row_set *set = &graph->row_sets.items[graph_rows_of(graph, value)];
    struct shape shape = {"[examples, "};
    if (set->length > 0 || set->extra > 1) {
        text_append(shape.text, sizeof shape.text, "%s%zu, ", set->length ? "up to " : "",
                    set->length + set->extra);
    }
    text_append(shape.text, sizeof shape.text, "%zu]", value.width);
    return shape;
}
