/* Checkpoints hold tables and tensors in the order in which they are added here. */
#include "common/model/built_in.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "common/model/layers.h"

struct builder {
    struct graph *graph;
    const struct model_settings *settings;
    const struct feature_schema *features;
};

static struct value numbers(struct builder b)
{
    struct value x = op_numbers(b.graph, 0, b.features->numbers);
    x.axis = AXIS_NUMBERS;
    return x;
}

static size_t add_embedding_table(struct builder b)
{
    struct table_spec table = {.name = "embedding",
                               .width = b.settings->dim,
                               .initializer = {0, (float)b.settings->embedding_scale}};
    return graph_add_table(b.graph, table, 0);
}

/* [examples, slots * dim] */
static struct value embeddings(struct builder b, size_t table)
{
    return op_embed(b.graph, table, 0, b.features->slots[0]);
}

static struct value join(struct builder b, struct value left, struct value right, enum axis axis)
{
    struct value joined = op_concat(b.graph, (struct value[]){left, right}, 2);
    joined.axis = axis;
    return joined;
}

/* The --hidden layers, and then one output. */
static struct value deep(struct builder b, struct value x)
{
    const struct indexes *hidden = &b.settings->hidden;
    x = layer_mlp(b.graph, x,
                  (struct mlp_spec){.name = "deep",
                                    .norm_name = b.settings->batch_norm ? "norm" : NULL,
                                    .hidden = hidden,
                                    .activation = ACTIVATION_RELU,
                                    .dropout = b.settings->dropout});
    return layer_linear(
        b.graph, x,
        (struct linear_spec){.name = layer_name("deep", "", hidden->count).text, .outputs = 1});
}

/* A weight for each id, and a linear function of the numeric features. All start at zero. */
static struct value lr(struct builder b)
{
    size_t table =
        graph_add_table(b.graph, (struct table_spec){.name = "first_order", .width = 1}, 0);
    struct value ids = op_embed_sum(b.graph, table);
    return op_add(
        b.graph, ids,
        op_linear(b.graph, numbers(b), (struct linear_spec){.name = "linear", .outputs = 1}));
}

/* The dot product of every pair of the slots' embeddings. With one slot, as in libsvm, the pairs
 * are those of its ids. */
static struct value pairs(struct builder b, size_t table, struct value embedded)
{
    return b.features->slots[0] == 1 && b.features->ragged
               ? op_id_pairs(b.graph, table, embedded)
               : op_fm(b.graph, embedded, b.settings->dim);
}

static struct value fm(struct builder b)
{
    struct value first_order = lr(b);
    size_t table = add_embedding_table(b);
    return op_add(b.graph, first_order, pairs(b, table, embeddings(b, table)));
}

static struct value dnn(struct builder b)
{
    struct value embedded = embeddings(b, add_embedding_table(b));
    return deep(b, join(b, embedded, numbers(b), AXIS_EMBEDDED));
}

static struct value wide_deep(struct builder b)
{
    struct value wide = lr(b);
    return op_add(b.graph, wide, dnn(b));
}

static struct value deepfm(struct builder b)
{
    struct value first_order = lr(b);
    size_t table = add_embedding_table(b);
    struct value embedded = embeddings(b, table);
    struct value shallow = op_add(b.graph, first_order, pairs(b, table, embedded));
    return op_add(b.graph, shallow, deep(b, join(b, embedded, numbers(b), AXIS_EMBEDDED)));
}

/* Deep & Cross, version 2, with the two networks side by side. */
static struct value dcn(struct builder b)
{
    struct value embedded = embeddings(b, add_embedding_table(b));
    struct value x = join(b, embedded, numbers(b), AXIS_EMBEDDED);
    struct value crossed = layer_cross(b.graph, x, "cross", b.settings->cross_layers);
    struct value head =
        layer_linear(b.graph, crossed, (struct linear_spec){.name = "head.0", .outputs = 1});
    return op_add(b.graph, head, deep(b, x));
}

static struct value dlrm(struct builder b)
{
    const struct indexes *hidden = &b.settings->bottom_hidden;
    size_t dim = b.settings->dim;
    struct value bottom = layer_mlp(
        b.graph, numbers(b),
        (struct mlp_spec){.name = "bottom", .hidden = hidden, .activation = ACTIVATION_RELU});
    bottom = layer_linear(b.graph, bottom,
                          (struct linear_spec){.name = layer_name("bottom", "", hidden->count).text,
                                               .outputs = dim,
                                               .relu = true});
    struct value vectors = join(b, embeddings(b, add_embedding_table(b)), bottom, AXIS_FIXED);
    return deep(b, join(b, bottom, op_dots(b.graph, vectors, dim), AXIS_PAIRS));
}

/* PaddlePaddle's test model: three ReLU layers over the sum of the deep ids' embeddings, beside the
 * sum of the wide ids' weights, and then two classes under a softmax. */
static struct value ctr(struct builder b)
{
    static const struct initializer CONSTANT = {0.01F, 0};
    static const size_t WIDTHS[] = {64, 32, 1};
    struct table_spec deep_table = {
        .name = "deep_embedding", .width = 128, .initializer = CONSTANT};
    struct table_spec wide_table = {.name = "wide_embedding", .width = 1, .initializer = CONSTANT};
    struct value x = op_embed_sum(b.graph, graph_add_table(b.graph, deep_table, 0));
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        x = op_linear(b.graph, x,
                      (struct linear_spec){.name = layer_name("deep", "", i).text,
                                           .outputs = WIDTHS[i],
                                           .weight = CONSTANT,
                                           .relu = true});
    }
    struct value wide = op_embed_sum(b.graph, graph_add_table(b.graph, wide_table, 1));
    struct initializer xavier = {0, sqrtf(6.0F / (2 + 2))};
    struct value scores =
        op_linear(b.graph, join(b, x, wide, AXIS_FIXED),
                  (struct linear_spec){.name = "head", .outputs = 2, .weight = xavier});
    return op_add(b.graph, value_columns(scores, 1, 1),
                  op_scale(b.graph, value_columns(scores, 0, 1), -1));
}

struct value built_in_describe(struct graph *graph, const struct model_settings *settings,
                               const struct feature_schema *features)
{
    static const struct {
        const char *name;
        struct value (*describe)(struct builder b);
    } MODELS[] = {{"lr", lr},         {"fm", fm},   {"dnn", dnn},   {"wide-deep", wide_deep},
                  {"deepfm", deepfm}, {"dcn", dcn}, {"dlrm", dlrm}, {"ctr", ctr}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(MODELS) && strcmp(MODELS[i].name, settings->name) != 0) {
        i++;
    }
    assert(strcmp(MODELS[i].name, settings->name) == 0);
    return MODELS[i].describe((struct builder){graph, settings, features});
}
