#include "common/model/layers.h"

#include <math.h>

#include "common/base/text.h"

struct layer_name layer_name(const char *name, const char *part, size_t number)
{
    struct layer_name joined;
    text_format(joined.text, sizeof joined.text, "%s%s%s.%zu", name, *part ? "." : "", part,
                number);
    return joined;
}

static struct layer_name part_name(const char *name, const char *part)
{
    struct layer_name joined;
    text_format(joined.text, sizeof joined.text, "%s.%s", name, part);
    return joined;
}

static struct initializer linear_start(size_t inputs)
{
    return (struct initializer){0, (float)(1 / sqrt((double)inputs))};
}

struct value layer_linear(struct graph *graph, struct value x, struct linear_spec spec)
{
    spec.weight = spec.bias = linear_start(x.width);
    return op_linear(graph, x, spec);
}

struct value layer_mlp(struct graph *graph, struct value x, struct mlp_spec spec)
{
    bool relu = spec.activation == ACTIVATION_RELU;
    for (size_t i = 0; i < spec.hidden->count; i++) {
        x = layer_linear(graph, x,
                         (struct linear_spec){.name = layer_name(spec.name, "", i).text,
                                              .outputs = spec.hidden->items[i],
                                              .holds_bias = spec.norm_name != NULL,
                                              .relu = relu && !spec.norm_name});
        if (spec.norm_name) {
            x = op_batch_norm(graph, x, layer_name(spec.norm_name, "", i).text, relu);
        }
        x = relu ? x : op_activate(graph, x, spec.activation);
        x = op_dropout(graph, x, spec.dropout, spec.first_mask + i);
    }
    return x;
}

/* The copy keeps the deltas of x[0] as a factor apart from those of the chain, until the end. */
struct value layer_cross(struct graph *graph, struct value x, const char *name, size_t depth)
{
    struct value chain = op_copy(graph, x);
    for (size_t i = 0; i < depth; i++) {
        struct value crossed = layer_linear(
            graph, chain,
            (struct linear_spec){
                .name = layer_name(name, "", i).text, .outputs = x.width, .output_axis = x.axis});
        chain = op_multiply_add(graph, x, crossed, chain);
    }
    return chain;
}

struct value layer_bilinear(struct graph *graph, struct value x, struct value y, const char *name,
                            size_t heads)
{
    size_t x_width = x.width / heads;
    size_t y_width = y.width / heads;
    struct value sum = {0};
    for (size_t h = 0; h < heads; h++) {
        struct value turned = op_linear(graph, value_columns(y, h * y_width, y_width),
                                        (struct linear_spec){.name = layer_name(name, "", h).text,
                                                             .outputs = x_width,
                                                             .lacks_bias = true});
        struct value term = op_dot(graph, value_columns(x, h * x_width, x_width), turned);
        sum = h == 0 ? term : op_add(graph, sum, term);
    }
    return sum;
}

struct value layer_attention(struct graph *graph, struct value query, struct value keys,
                             struct mlp_spec mlp, bool softmax)
{
    struct value hidden = layer_mlp(graph, op_compare(graph, query, keys), mlp); /* [items, *] */
    struct value scores = layer_linear(graph, hidden,
                                       (struct linear_spec){.name = part_name(mlp.name, "out").text,
                                                            .outputs = 1,
                                                            .holds_bias = softmax});
    scores = softmax ? op_softmax_items(graph, scores) : scores; /* [items, 1] */
    return op_pool(graph, op_scale_rows(graph, keys, scores), false);
}

/* layer_norm(x + dropout(change)) */
static struct value add_and_normalize(struct graph *graph, struct value x, struct value change,
                                      const char *name, double dropout, size_t mask)
{
    struct value sum = op_add(graph, x, op_dropout(graph, change, dropout, mask));
    return op_scale_shift(graph, op_normalize(graph, sum, true), name);
}

static struct value transformer_block(struct graph *graph, struct value x, const char *name,
                                      struct transformer_spec spec)
{
    struct initializer xavier = {0, (float)sqrt(6 / (4 * (double)x.width))};
    struct value projected = op_linear(graph, x,
                                       (struct linear_spec){.name = part_name(name, "in").text,
                                                            .outputs = 3 * x.width,
                                                            .weight = xavier});
    struct value attended = op_linear(graph, op_self_attention(graph, projected, spec.heads),
                                      (struct linear_spec){.name = part_name(name, "out").text,
                                                           .outputs = x.width,
                                                           .weight = linear_start(x.width)});
    x = add_and_normalize(graph, x, attended, part_name(name, "norm1").text, spec.dropout,
                          spec.first_mask);

    struct value hidden = layer_linear(graph, x,
                                       (struct linear_spec){.name = part_name(name, "linear1").text,
                                                            .outputs = spec.hidden,
                                                            .relu = true});
    hidden = op_dropout(graph, hidden, spec.dropout, spec.first_mask + 1);
    struct value change = layer_linear(
        graph, hidden,
        (struct linear_spec){.name = part_name(name, "linear2").text, .outputs = x.width});
    return add_and_normalize(graph, x, change, part_name(name, "norm2").text, spec.dropout,
                             spec.first_mask + 2);
}

struct value layer_transformer(struct graph *graph, struct value items,
                               struct transformer_spec spec)
{
    for (size_t i = 0; i < spec.depth; i++, spec.first_mask += 3) {
        items = transformer_block(graph, items, layer_name(spec.name, "", i).text, spec);
    }
    return items;
}

struct value layer_mixture(struct graph *graph, const struct value *experts, size_t count,
                           struct value gate, const char *name)
{
    struct value logits = layer_linear(
        graph, gate, (struct linear_spec){.name = part_name(name, "gate").text, .outputs = count});
    struct value shares = op_softmax(graph, logits); /* [rows, experts] */
    struct value sum = {0};
    for (size_t i = 0; i < count; i++) {
        struct value term = op_scale_rows(graph, experts[i], value_columns(shares, i, 1));
        sum = i == 0 ? term : op_add(graph, sum, term);
    }
    return sum;
}
