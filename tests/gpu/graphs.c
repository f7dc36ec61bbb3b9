/* Each operation and layer in a small graph of its own. Its inputs are embeddings and its output
 * leads to a loss, so the prediction checks its forward pass, and the gradients its backward one.
 */
#include <math.h>
#include <stdlib.h>

#include "common/base/text.h"
#include "common/data/dedup.h"
#include "common/model/graph/plan.h"
#include "common/model/layers.h"
#include "tests/gpu/agreement.h"

/* The slots of group 0, which share their keys. Group 1 is a second history, and may be empty. */
enum {
    ITEM,
    HISTORY,
    TAGS,
    SLOTS
};

enum {
    BINARY_LABEL,
    REAL_LABEL
};

struct batch_shape {
    size_t examples;
    uint32_t longest; /* of the histories, which are of any length up to that */
    uint32_t ids;
    size_t width; /* even */
    bool strided;
    bool bf16;
};

/* All are of the shape's width. */
struct scene {
    struct graph *graph;
    struct value a; /* a and b have the same rows */
    struct value b;
    struct value query; /* [examples, width] */
    size_t table;
};

static const struct indexes HIDDEN = {(uint32_t[]){7}, 1, 0};

static struct value beside(struct scene in, struct value left, struct value right)
{
    return op_concat(in.graph, (struct value[]){left, right}, 2);
}

static struct value column(struct value x)
{
    return value_columns(x, 1, 1);
}

/* ---- Over examples, and over items ---- */

static struct value arithmetic(struct scene in)
{
    struct value sum = op_add(in.graph, op_scale(in.graph, in.a, -1.5), in.b);
    return op_multiply_add(in.graph, sum, in.a, op_multiply(in.graph, in.b, in.b));
}

static struct value activations(struct scene in)
{
    struct value parts[ACTIVATION_NONE];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = op_activate(in.graph, in.a, (enum activation)i);
    }
    return op_concat(in.graph, parts, COUNT_OF(parts));
}

static struct value row_products(struct scene in)
{
    return beside(in, op_scale_rows(in.graph, in.a, column(in.b)), op_dot(in.graph, in.a, in.b));
}

static struct value softmax(struct scene in)
{
    return op_softmax(in.graph, in.a);
}

static struct value normalize(struct scene in)
{
    return op_normalize(in.graph, in.a, false);
}

static struct value layer_norm(struct scene in)
{
    return beside(in, op_normalize(in.graph, in.a, true), op_scale_shift(in.graph, in.b, "norm"));
}

static struct value pairs(struct scene in)
{
    return beside(in, op_fm(in.graph, in.a, 2), op_dots(in.graph, in.b, 2));
}

static struct value joint_logit(struct scene in)
{
    return op_joint_logit(in.graph, column(in.a), column(in.b));
}

static struct mlp_spec mlp_spec(void)
{
    return (struct mlp_spec){"mlp", NULL, &HIDDEN, ACTIVATION_TANH, .dropout = 0.25};
}

static struct value mlp(struct scene in)
{
    return layer_mlp(in.graph, in.a, mlp_spec());
}

static struct value cross(struct scene in)
{
    return layer_cross(in.graph, in.a, "cross", 2);
}

static struct value bilinear(struct scene in)
{
    return layer_bilinear(in.graph, in.a, in.b, "bilinear", 2);
}

static struct value mixture(struct scene in)
{
    return layer_mixture(in.graph, (struct value[]){in.a, in.b}, 2, in.a, "mixture");
}

/* ---- Over examples ---- */

static struct value batch_norm(struct scene in)
{
    struct mlp_spec spec = mlp_spec();
    spec.norm_name = "norm";
    return layer_mlp(in.graph, in.a, spec);
}

/* One table is read by one slot, by several and by all. */
static struct value from_batch(struct scene in)
{
    struct value sums = op_embed_sum(in.graph, in.table);
    struct value parts[] = {op_numbers(in.graph, 1, 2), op_embed(in.graph, in.table, HISTORY, 2),
                            op_id_pairs(in.graph, in.table, sums), sums, in.a};
    return op_concat(in.graph, parts, COUNT_OF(parts));
}

static struct value attention_over_features(struct scene in)
{
    struct value features = beside(in, in.a, beside(in, in.b, in.query));
    size_t rows = graph_add_row_set(in.graph, (struct row_set){.extra = 3});
    struct value items = op_reshape(in.graph, features, rows, in.a.width);
    items =
        layer_transformer(in.graph, items, (struct transformer_spec){"block", 2, 1, .hidden = 5});
    return op_reshape(in.graph, items, ROWS_OF_EXAMPLES, features.width);
}

static struct value binary_loss(struct scene in)
{
    op_binary_loss(in.graph, column(in.a), BINARY_LABEL, 0.7);
    return in.b;
}

static struct value retrieval_loss(struct scene in)
{
    size_t frequencies = graph_add_table(in.graph, (struct table_spec){"frequency", .width = 1}, 0);
    op_retrieval_loss(in.graph, (struct retrieval_spec){in.a, in.b, frequencies, ITEM, 1.5});
    return in.query;
}

/* ---- Over items ---- */

static struct value pool(struct scene in)
{
    return beside(in, op_pool(in.graph, in.a, false), op_pool(in.graph, in.b, true));
}

static struct value softmax_items(struct scene in)
{
    return op_scale_rows(in.graph, in.b, op_softmax_items(in.graph, column(in.a)));
}

static struct value append_with_positions(struct scene in)
{
    struct value items = op_append(in.graph, in.a, in.query);
    return beside(in, items, op_positions(in.graph, graph_rows_of(in.graph, items)));
}

static struct value compare(struct scene in)
{
    return op_compare(in.graph, in.query, in.a);
}

static struct value self_attention(struct scene in)
{
    struct value parts[] = {in.a, in.b, op_add(in.graph, in.a, in.b), in.a};
    struct value x = op_concat(in.graph, parts, COUNT_OF(parts));
    return op_self_attention(in.graph, value_columns(x, 1, 3 * in.a.width), 2);
}

static struct value attention(struct scene in)
{
    return layer_attention(in.graph, in.query, in.a, mlp_spec(), true);
}

static struct value transformer(struct scene in)
{
    return layer_transformer(in.graph, op_append(in.graph, in.a, in.query),
                             (struct transformer_spec){"block", 2, 2, 5, .dropout = 0.1});
}

enum rows {
    EXAMPLES = 1,
    ITEMS = 2
};

static const struct graph_case {
    const char *name;
    struct value (*build)(struct scene in);
    unsigned rows;
} CASES[] = {
#define CASE(build, rows)   \
    {                       \
#build, build, rows \
    }
    CASE(arithmetic, EXAMPLES | ITEMS),
    CASE(activations, EXAMPLES | ITEMS),
    CASE(row_products, EXAMPLES | ITEMS),
    CASE(softmax, EXAMPLES | ITEMS),
    CASE(normalize, EXAMPLES | ITEMS),
    CASE(layer_norm, EXAMPLES | ITEMS),
    CASE(pairs, EXAMPLES | ITEMS),
    CASE(joint_logit, EXAMPLES | ITEMS),
    CASE(mlp, EXAMPLES | ITEMS),
    CASE(cross, EXAMPLES | ITEMS),
    CASE(bilinear, EXAMPLES | ITEMS),
    CASE(mixture, EXAMPLES | ITEMS),
    CASE(batch_norm, EXAMPLES),
    CASE(from_batch, EXAMPLES),
    CASE(attention_over_features, EXAMPLES),
    CASE(binary_loss, EXAMPLES),
    CASE(retrieval_loss, EXAMPLES),
    CASE(pool, ITEMS),
    CASE(softmax_items, ITEMS),
    CASE(append_with_positions, ITEMS),
    CASE(compare, ITEMS),
    CASE(self_attention, ITEMS),
    CASE(attention, ITEMS),
    CASE(transformer, ITEMS),
};

static struct value history(struct graph *graph, size_t table, size_t slot, size_t longest)
{
    struct row_set rows = {MAX(longest, 1), graph->table_groups.items[table], .slot = slot};
    return op_embed_items(graph, table, graph_add_row_set(graph, rows));
}

/* Values that are side by side are computed in place, with gaps between their rows. */
static struct scene add_inputs(struct graph *graph, struct batch_shape shape, enum rows rows)
{
    size_t first = graph_add_table(graph, (struct table_spec){"first", .width = shape.width}, 0);
    size_t second =
        graph_add_table(graph, (struct table_spec){"second", .width = shape.width}, rows == ITEMS);
    struct scene in = {graph, .query = op_embed(graph, first, TAGS, 1), .table = first};
    in.a = rows == ITEMS ? history(graph, first, HISTORY, shape.longest)
                         : op_embed(graph, first, ITEM, 1);
    in.b =
        rows == ITEMS ? history(graph, second, 0, shape.longest) : op_embed(graph, second, TAGS, 1);
    if (shape.strided) {
        beside(in, in.a, in.b);
        beside(in, op_numbers(graph, 0, 1), in.query);
    }
    return in;
}

/* The tanh keeps errors in an example's items from cancelling out. */
static void add_head(struct model *model, struct value y)
{
    struct graph *graph = &model->graph;
    if (graph_rows_of(graph, y) != ROWS_OF_EXAMPLES) {
        y = layer_linear(graph, y, (struct linear_spec){"items", .outputs = 3});
        y = op_pool(graph, op_activate(graph, y, ACTIVATION_TANH), false);
    }
    struct head head = {.type = HEAD_REGRESSION, .result = op_result(graph, y)};
    require(ARRAY_PUSH(&model->heads, head, &error));
    op_squared_loss(graph, layer_linear(graph, y, (struct linear_spec){"out", .outputs = 1}),
                    REAL_LABEL, 0.5);
}

static void check_case(const struct graph_case *tried, enum rows rows, struct batch_shape shape,
                       struct batch *batch, const char *what)
{
    struct model_settings settings = {.precision = shape.bf16 ? PRECISION_BF16 : PRECISION_FP32};
    struct optimizer_settings optimizer = {.dense_optimizer = "sgd", .sparse_optimizer = "sgd"};
    struct feature_schema features = {.negative_share = 1};
    struct model model;
    model_init_empty(&model, &settings, &optimizer);
    model.features = &features;
    require(graph_init(&model.graph, &model.schema, &error));
    add_head(&model, tried->build(add_inputs(&model.graph, shape, rows)));
    require(graph_plan(&model.graph, &error));
    struct floats weights = {0};
    fill_parameters(&(struct random){3, 0}, &model, batch, &weights, 0.7F);
    check_passes(what, &model, batch, weights.items);
    free(weights.items);
    model_close(&model);
}

/* Low ids are the commonest. */
static void add_cell(struct random *random, struct id_group *group, size_t count, uint32_t ids,
                     bool weighted)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_of_id((uint64_t)pow(ids, random_unit(random)));
        require(ARRAY_PUSH(&group->keys, key, &error) &&
                ARRAY_PUSH(&group->values, weighted ? (float)(i + 1) / 2 : 1, &error));
    }
    require(ARRAY_PUSH(&group->ends, (uint32_t)group->keys.count, &error));
}

static struct batch make_batch(struct batch_shape shape)
{
    struct random random = {4, 0};
    struct batch batch = {.examples = shape.examples};
    require(batch_size_groups(&batch, 2, &error));
    batch.groups[0].slots = SLOTS;
    batch.groups[1].slots = 1;
    fill_random(&random, &batch.numbers, 3 * batch.examples, 1);
    for (size_t e = 0; e < batch.examples; e++) {
        size_t length = e == 0 ? shape.longest : random_below(&random, shape.longest + 1);
        add_cell(&random, &batch.groups[0], 1, shape.ids, false);
        add_cell(&random, &batch.groups[0], length, shape.ids, false);
        add_cell(&random, &batch.groups[0], 1 + random_below(&random, 3), shape.ids, true);
        add_cell(&random, &batch.groups[1], length, shape.ids, false);
        require(ARRAY_PUSH(&batch.labels, e % 7 == 3 ? NAN : (float)(e % 3 == 0), &error) &&
                ARRAY_PUSH(&batch.labels, e % 5 == 4 ? NAN : (float)(e % 4) + 1, &error) &&
                (!shape.strided || ARRAY_PUSH(&batch.weights, (float)(e % 4 + 1), &error)));
    }
    struct dedup dedup = {0};
    require(dedup_batch(&dedup, &batch, &error));
    dedup_close(&dedup);
    return batch;
}

void check_graphs(void)
{
    /* A reduction takes another launch past 32 entries, and past 1,024. */
    static const struct batch_shape SHAPES[] = {
        {1, 3, 50, 6, .strided = false},    {5, 0, 50, 6, .strided = true},
        {32, 1, 1000, 8, .strided = false}, {33, 70, 20, 10, .strided = true},
        {1025, 3, 4, 6, .strided = true},   {40, 5, 50, 8, .strided = true, .bf16 = true}};
    for (size_t s = 0; s < COUNT_OF(SHAPES); s++) {
        struct batch batch = make_batch(SHAPES[s]);
        for (const struct graph_case *tried = CASES; tried < CASES + COUNT_OF(CASES); tried++) {
            for (enum rows rows = EXAMPLES; rows <= ITEMS; rows++) {
                char what[96];
                text_format(what, sizeof what, "%s of %s, shape %zu", tried->name,
                            rows == ITEMS ? "items" : "examples", s);
                if (tried->rows & rows) {
                    check_case(tried, rows, SHAPES[s], &batch, what);
                }
            }
        }
        batch_close(&batch);
    }
}
