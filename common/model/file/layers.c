/* The section `layers`. Each type has a function that reads its settings, checks the shapes and
 * adds its operations to the graph, and a row in the table at the end. */
#include "common/model/layers.h"

#include <string.h>

#include "common/model/file/reader.h"

enum {
    DEPTH_MAX = 64,
    ATTENTION_HEADS_MAX = 256
};

struct layer {
    struct reader *reader;
    struct graph *graph;
    const char *name;
    const char *type;
    struct mapping settings;
    struct operands inputs; /* if its type has a `list` */
    struct operand x;       /* if it has `input`, and no `list`: the inputs side by side */
    struct value output;
};

static struct operand input_at(struct layer *layer, size_t index)
{
    return operand_at(layer->reader, &layer->inputs, index);
}

static bool need_inputs(struct layer *layer, size_t least, size_t most)
{
    size_t count = layer->inputs.values.count;
    return (count >= least && count <= most) ||
           FAIL_AT(layer->settings.document, layer->inputs.node, "%s takes %s%zu inputs, not %zu",
                   layer->type, least == most ? "" : "at least ", least, count);
}

static bool need_one_width(struct layer *layer)
{
    for (size_t i = 1; i < layer->inputs.values.count; i++) {
        TRY(reader_need_same_width(layer->reader, input_at(layer, 0), input_at(layer, i)));
    }
    return true;
}

static bool need_equal_parts(struct layer *layer, struct operand x, size_t heads)
{
    return x.value.width % heads == 0 ||
           FAIL_AT(layer->settings.document, mapping_find(layer->settings, "heads"),
                   "%s is %s, whose width %zu heads cannot share equally", x.name,
                   graph_shape(layer->graph, x.value).text, heads);
}

static struct value side_by_side(struct layer *layer)
{
    return op_concat(layer->graph, layer->inputs.values.items, layer->inputs.values.count);
}

/* In the order of enum activation. */
static const char *const ACTIVATIONS[] = {"relu", "sigmoid", "tanh", "gelu", "silu", "none", NULL};

static bool read_activation(struct layer *layer, enum activation *activation)
{
    int choice = (int)*activation;
    TRY(mapping_choice(layer->settings, "activation", ACTIVATIONS, &choice));
    *activation = (enum activation)choice;
    return true;
}

static bool read_dropout(struct layer *layer, size_t masks, double *dropout, size_t *first_mask)
{
    *first_mask = layer->reader->masks;
    layer->reader->masks += masks;
    return mapping_number(layer->settings, "dropout", 0, 0.99, dropout);
}

/* `hidden` has room for DEPTH_MAX widths. */
static bool read_mlp(struct layer *layer, struct indexes *hidden, struct mlp_spec *mlp)
{
    struct document *document = layer->settings.document;
    const yaml_node_t *list = mapping_need(layer->settings, "hidden");
    TRY(list);
    if (list_length(list) > DEPTH_MAX) {
        return FAIL_AT(document, list, "the limit is %d hidden layers", DEPTH_MAX);
    }
    for (; hidden->count < list_length(list); hidden->count++) {
        size_t width;
        TRY(node_to_count(document, list_item(document, list, hidden->count), "a hidden width",
                          LAYER_WIDTH_MAX, &width));
        hidden->items[hidden->count] = (uint32_t)width;
    }
    *mlp = (struct mlp_spec){.name = layer->name, .hidden = hidden, .activation = ACTIVATION_RELU};
    TRY(read_activation(layer, &mlp->activation));
    return read_dropout(layer, hidden->count, &mlp->dropout, &mlp->first_mask);
}

/* ---- The types ---- */

static bool linear(struct layer *layer)
{
    struct linear_spec spec = {.name = layer->name};
    enum activation activation = ACTIVATION_NONE;
    bool bias = true;
    TRY(mapping_need(layer->settings, "units"));
    TRY(mapping_count(layer->settings, "units", LAYER_WIDTH_MAX, &spec.outputs));
    TRY(mapping_switch(layer->settings, "bias", &bias));
    TRY(read_activation(layer, &activation));
    spec.lacks_bias = !bias;
    layer->output =
        op_activate(layer->graph, layer_linear(layer->graph, layer->x.value, spec), activation);
    return true;
}

static bool mlp(struct layer *layer)
{
    struct indexes hidden = {.items = (uint32_t[DEPTH_MAX]){0}};
    struct mlp_spec spec;
    bool batch_norm = false;
    char norm_name[NAME_BYTES];
    TRY(read_mlp(layer, &hidden, &spec));
    TRY(mapping_switch(layer->settings, "batch_norm", &batch_norm));
    if (batch_norm && reader_is_sequence(layer->reader, layer->x.value)) {
        return FAIL_AT(layer->settings.document, layer->x.node,
                       "batch_norm cannot take the sequence %s; use a layer_norm", layer->x.name);
    }
    text_format(norm_name, sizeof norm_name, "%s.norm", layer->name);
    spec.norm_name = batch_norm ? norm_name : NULL;
    layer->output = layer_mlp(layer->graph, layer->x.value, spec);
    return true;
}

static bool concat(struct layer *layer)
{
    layer->output = layer->x.value;
    return true;
}

static bool scale_output(struct layer *layer)
{
    double scale = 1;
    TRY(mapping_number(layer->settings, "scale", -1e38, 1e38, &scale));
    layer->output = op_scale(layer->graph, layer->output, scale);
    return true;
}

static bool add(struct layer *layer)
{
    TRY(need_one_width(layer));
    layer->output = layer->inputs.values.items[0];
    for (size_t i = 1; i < layer->inputs.values.count; i++) {
        layer->output = op_add(layer->graph, layer->output, layer->inputs.values.items[i]);
    }
    return scale_output(layer);
}

/* An input of width 1 multiplies every value of the others. */
static bool multiply(struct layer *layer)
{
    struct operand product = input_at(layer, 0);
    for (size_t i = 1; i < layer->inputs.values.count; i++) {
        struct operand factor = input_at(layer, i);
        if (product.value.width == 1) {
            SWAP(struct operand, product, factor);
        }
        TRY(factor.value.width == 1 || reader_need_same_width(layer->reader, product, factor));
        product.value = factor.value.width == 1
                            ? op_scale_rows(layer->graph, product.value, factor.value)
                            : op_multiply(layer->graph, product.value, factor.value);
    }
    layer->output = product.value;
    return scale_output(layer);
}

static bool activation(struct layer *layer)
{
    enum activation named = ACTIVATION_RELU;
    while (named < ACTIVATION_NONE && strcmp(ACTIVATIONS[named], layer->type) != 0) {
        named++;
    }
    layer->output = op_activate(layer->graph, layer->x.value, named);
    return true;
}

static bool softmax(struct layer *layer)
{
    layer->output = op_softmax(layer->graph, layer->x.value);
    return true;
}

static bool normalize(struct layer *layer)
{
    layer->output = op_normalize(layer->graph, layer->x.value, false);
    return true;
}

static bool layer_norm(struct layer *layer)
{
    layer->output =
        op_scale_shift(layer->graph, op_normalize(layer->graph, layer->x.value, true), layer->name);
    return true;
}

static bool dot(struct layer *layer)
{
    TRY(need_inputs(layer, 2, 2) && need_one_width(layer));
    layer->output =
        op_dot(layer->graph, layer->inputs.values.items[0], layer->inputs.values.items[1]);
    return true;
}

static bool fm(struct layer *layer)
{
    TRY(need_inputs(layer, 2, SIZE_MAX) && need_one_width(layer));
    layer->output = op_fm(layer->graph, side_by_side(layer), layer->inputs.values.items[0].width);
    return true;
}

static bool dots(struct layer *layer)
{
    TRY(need_inputs(layer, 2, SIZE_MAX) && need_one_width(layer));
    layer->output = op_dots(layer->graph, side_by_side(layer), layer->inputs.values.items[0].width);
    return true;
}

static bool cross(struct layer *layer)
{
    size_t depth = 1;
    TRY(mapping_count(layer->settings, "depth", DEPTH_MAX, &depth));
    layer->output = layer_cross(layer->graph, layer->x.value, layer->name, depth);
    return true;
}

static bool bilinear(struct layer *layer)
{
    size_t heads = 1;
    TRY(need_inputs(layer, 2, 2));
    TRY(mapping_count(layer->settings, "heads", ATTENTION_HEADS_MAX, &heads));
    TRY(need_equal_parts(layer, input_at(layer, 0), heads));
    TRY(need_equal_parts(layer, input_at(layer, 1), heads));
    layer->output = layer_bilinear(layer->graph, layer->inputs.values.items[0],
                                   layer->inputs.values.items[1], layer->name, heads);
    return true;
}

static bool pool(struct layer *layer)
{
    int means = 0;
    TRY(reader_need_sequence(layer->reader, layer->x, true));
    TRY(mapping_choice(layer->settings, "pooling", WORDS("sum", "mean"), &means));
    layer->output = op_pool(layer->graph, layer->x.value, means);
    return true;
}

static bool attention(struct layer *layer)
{
    struct reader *reader = layer->reader;
    struct indexes hidden = {.items = (uint32_t[DEPTH_MAX]){0}};
    struct mlp_spec spec;
    struct operand query;
    struct operand keys;
    bool normalizes = false;
    TRY(reader_joined(reader, layer->settings, "query", &query) &&
        reader_need_sequence(reader, query, false));
    TRY(reader_joined(reader, layer->settings, "keys", &keys) &&
        reader_need_sequence(reader, keys, true));
    TRY(reader_need_same_width(reader, query, keys));
    TRY(read_mlp(layer, &hidden, &spec));
    TRY(mapping_switch(layer->settings, "softmax", &normalizes));
    layer->output = layer_attention(layer->graph, query.value, keys.value, spec, normalizes);
    return true;
}

/* The sequences side by side, then the target as one more item, plus a vector for each position. */
static bool transformer_items(struct layer *layer, struct operand *items)
{
    struct graph *graph = layer->graph;
    bool positions = true;
    items->name = layer->inputs.values.count == 1 ? items->name : "input";
    items->value = side_by_side(layer);
    TRY(mapping_switch(layer->settings, "positions", &positions));
    if (mapping_find(layer->settings, "target")) {
        struct operand target;
        TRY(reader_joined(layer->reader, layer->settings, "target", &target));
        TRY(reader_need_sequence(layer->reader, target, false));
        TRY(reader_need_same_width(layer->reader, *items, target));
        items->value = op_append(graph, items->value, target.value);
    }
    if (positions) {
        char name[NAME_BYTES];
        text_format(name, sizeof name, "%s.positions", layer->name);
        struct linear_spec spec = {
            .name = name,
            .outputs = items->value.width,
            .lacks_bias = true,
            .weight = {0, (float)layer->reader->model->settings->embedding_scale}};
        items->value =
            op_add(graph, items->value,
                   op_linear(graph, op_positions(graph, graph_rows_of(graph, items->value)), spec));
    }
    return true;
}

/* Each feature is an item. */
static bool transformer_features(struct layer *layer, struct operand *items)
{
    if (mapping_find(layer->settings, "target") || mapping_find(layer->settings, "positions")) {
        return FAIL_AT(layer->settings.document, layer->inputs.node,
                       "target and positions go only with sequences as the input");
    }
    if (layer->inputs.values.count == 1) {
        return FAIL_AT(layer->settings.document, layer->inputs.node,
                       "%s is %s, one item with nothing to attend to; list several features, or "
                       "give a sequence",
                       items->name, graph_shape(layer->graph, items->value).text);
    }
    TRY(need_one_width(layer));
    size_t rows =
        graph_add_row_set(layer->graph, (struct row_set){.extra = layer->inputs.values.count});
    items->value = op_reshape(layer->graph, side_by_side(layer), rows, items->value.width);
    return true;
}

static bool transformer(struct layer *layer)
{
    struct operand items = input_at(layer, 0);
    bool is_sequence = reader_is_sequence(layer->reader, items.value);
    TRY(is_sequence ? transformer_items(layer, &items) : transformer_features(layer, &items));
    struct transformer_spec spec = {
        .name = layer->name, .heads = 1, .depth = 1, .hidden = 4 * items.value.width};
    TRY(mapping_count(layer->settings, "heads", ATTENTION_HEADS_MAX, &spec.heads));
    TRY(mapping_count(layer->settings, "depth", DEPTH_MAX, &spec.depth));
    TRY(mapping_count(layer->settings, "hidden", LAYER_WIDTH_MAX, &spec.hidden));
    TRY(read_dropout(layer, 3 * spec.depth, &spec.dropout, &spec.first_mask));
    TRY(need_equal_parts(layer, items, spec.heads));
    layer->output = layer_transformer(layer->graph, items.value, spec);
    if (!is_sequence) {
        layer->output = op_reshape(layer->graph, layer->output, ROWS_OF_EXAMPLES,
                                   layer->inputs.values.count * items.value.width);
    }
    return true;
}

static bool mixture(struct layer *layer)
{
    struct operand gate;
    TRY(need_one_width(layer));
    TRY(reader_joined(layer->reader, layer->settings, "gate", &gate));
    TRY(reader_need_same_rows(layer->reader, input_at(layer, 0), gate));
    layer->output = layer_mixture(layer->graph, layer->inputs.values.items,
                                  layer->inputs.values.count, gate.value, layer->name);
    return true;
}

static const struct layer_type {
    const char *name;
    bool (*read)(struct layer *layer);
    const char *const *keys;
    const char *list; /* the key whose names it takes one by one */
} TYPES[] = {
    {"linear", linear, .keys = WORDS("input", "units", "bias", "activation")},
    {"mlp", mlp, .keys = WORDS("input", "hidden", "batch_norm", "dropout", "activation")},
    {"concat", concat, .keys = WORDS("input")},
    {"add", add, WORDS("input", "scale"), "input"},
    {"multiply", multiply, WORDS("input", "scale"), "input"},
    {"relu", activation, .keys = WORDS("input")},
    {"sigmoid", activation, .keys = WORDS("input")},
    {"tanh", activation, .keys = WORDS("input")},
    {"gelu", activation, .keys = WORDS("input")},
    {"silu", activation, .keys = WORDS("input")},
    {"softmax", softmax, .keys = WORDS("input")},
    {"normalize", normalize, .keys = WORDS("input")},
    {"layer_norm", layer_norm, .keys = WORDS("input")},
    {"dot", dot, WORDS("input"), "input"},
    {"fm", fm, WORDS("input"), "input"},
    {"dots", dots, WORDS("input"), "input"},
    {"cross", cross, .keys = WORDS("input", "depth")},
    {"bilinear", bilinear, WORDS("input", "heads"), "input"},
    {"pool", pool, .keys = WORDS("input", "pooling")},
    {"attention", attention,
     .keys = WORDS("query", "keys", "hidden", "softmax", "activation", "dropout")},
    {"transformer", transformer,
     WORDS("input", "heads", "depth", "hidden", "dropout", "target", "positions"), "input"},
    {"mixture", mixture, WORDS("experts", "gate"), "experts"},
};

static const struct layer_type *read_type(struct mapping settings)
{
    const char *names[COUNT_OF(TYPES) + 1] = {NULL};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        names[i] = TYPES[i].name;
    }
    int choice = 0;
    bool ok = mapping_need(settings, "type") && mapping_choice(settings, "type", names, &choice) &&
              mapping_check_keys(settings, WORDS("type"), TYPES[choice].keys);
    return ok ? &TYPES[choice] : NULL;
}

static bool read_inputs(struct layer *layer, const struct layer_type *type)
{
    if (type->list) {
        return reader_operands(layer->reader, layer->settings, type->list, &layer->inputs);
    }
    return strcmp(type->keys[0], "input") != 0 ||
           reader_joined(layer->reader, layer->settings, "input", &layer->x);
}

static bool read_layer(struct reader *reader, struct entry entry, void *unused)
{
    (void)unused;
    if (strchr(entry.name, '.') || strchr(entry.name, ',')) {
        return FAIL_AT(&reader->document, entry.key, "a layer's name cannot hold a dot or a comma");
    }
    const struct layer_type *type = read_type(entry.settings);
    TRY(type);
    struct layer layer = {reader, reader->graph, entry.name, type->name,
                          .settings = entry.settings};
    size_t dense_before = reader->graph->dense_count;
    bool ok = read_inputs(&layer, type) && type->read(&layer);
    operands_close(&layer.inputs);
    return ok && reader_add_name(reader, entry, type->name, layer.output,
                                 reader->graph->dense_count - dense_before);
}

bool read_layers(struct reader *reader)
{
    return reader_read_section(
        reader, reader->layers,
        (struct section_spec){"layer", LAYERS_MAX, LAYER_NAME_BYTES, read_layer, NULL});
}
