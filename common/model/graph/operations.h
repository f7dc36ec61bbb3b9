/* The operations that models are made of. Each function adds one node and returns its output.
 * Shapes are [rows, width]. The caller has seen to it that they fit, and that inputs which meet
 * have the same rows (graph_join_rows). */
#pragma once

#include "common/model/graph/graph.h"

/* ---- From the batch (batch_operations.c) ---- */

/* [examples, width]: some of the numeric features. */
struct value op_numbers(struct graph *graph, size_t first, size_t width);

/* [examples, slots * the table's width]: each slot's embedding, or the sum of its several, each
 * times its value. */
struct value op_embed(struct graph *graph, size_t table, size_t first_slot, size_t slots);

/* [examples, the table's width]: the same sum, over all the slots of the table's group. */
struct value op_embed_sum(struct graph *graph, size_t table);

/* [items, the table's width]: the embedding of each id of the row set's sequence. */
struct value op_embed_items(struct graph *graph, size_t table, size_t rows);

/* [examples, 1]: the sum of the dot products of every pair of an example's ids. `sums` is the sum
 * of their embeddings. */
struct value op_id_pairs(struct graph *graph, size_t table, struct value sums);

/* ---- With dense weights (weight_operations.c) ---- */

struct linear_spec {
    const char *name; /* its tensors are NAME.weight [outputs, inputs] and NAME.bias [outputs] */
    size_t outputs;
    struct initializer weight;
    struct initializer bias;
    bool lacks_bias;
    bool holds_bias; /* its gradient is 0, as whatever follows cancels it */
    bool relu;       /* only with a bias */
    enum axis output_axis;
};

/* [rows, outputs] = x * weight' + bias */
struct value op_linear(struct graph *graph, struct value x, struct linear_spec spec);

/* Its tensors are NAME.weight, .bias, .running_mean and .running_var. It overwrites x, which must
 * come straight from op_linear() and have no other reader. */
struct value op_batch_norm(struct graph *graph, struct value x, const char *name, bool relu);

/* x * NAME.weight + NAME.bias, column by column. They start at 1 and 0. */
struct value op_scale_shift(struct graph *graph, struct value x, const char *name);

/* ---- Row by row (row_operations.c) ---- */

struct value op_copy(struct graph *graph, struct value x);

/* A copy that the host can read after a pass. x has a row for each example. */
struct value op_result(struct graph *graph, struct value x);

/* Side by side. A part is computed in its place there if it can be, and is otherwise copied. */
struct value op_concat(struct graph *graph, const struct value *parts, size_t count);

/* The same values in order, as `rows` of another width. Neither row set has a sequence. */
struct value op_reshape(struct graph *graph, struct value x, size_t rows, size_t width);

struct value op_add(struct graph *graph, struct value a, struct value b);
struct value op_scale(struct graph *graph, struct value x, double factor);
struct value op_multiply(struct graph *graph, struct value a, struct value b);
struct value op_multiply_add(struct graph *graph, struct value a, struct value b, struct value c);

/* Each row of x times its value of factors [rows, 1]. */
struct value op_scale_rows(struct graph *graph, struct value x, struct value factors);

/* [rows, 1] */
struct value op_dot(struct graph *graph, struct value a, struct value b);

struct value op_activate(struct graph *graph, struct value x, enum activation activation);
struct value op_softmax(struct graph *graph, struct value x);

/* To a length of 1 or, if `centers`, to a mean of 0 and a variance of 1. */
struct value op_normalize(struct graph *graph, struct value x, bool centers);

/* `number` tells its mask from the model's others. If x is rectified it is overwritten, and must
 * have no other reader. */
struct value op_dropout(struct graph *graph, struct value x, double share, size_t number);

/* A row of x is vectors of `width` values. These give [rows, 1], the sum of all pairs' dot
 * products; and [rows, pairs], each of them, in the order (1, 0), (2, 0), (2, 1), (3, 0) and so on.
 */
struct value op_fm(struct graph *graph, struct value x, size_t width);
struct value op_dots(struct graph *graph, struct value x, size_t width);

/* [rows, 1]: the logit of the product of two logits' probabilities. */
struct value op_joint_logit(struct graph *graph, struct value a, struct value b);

/* ---- Along a sequence (sequence_operations.c) ---- */

/* [examples, width]: the sum or the mean of each example's items; zeros if it has none. */
struct value op_pool(struct graph *graph, struct value items, bool means);

/* Over each example's items, for scores [items, 1]. */
struct value op_softmax_items(struct graph *graph, struct value scores);

/* [items + examples, width]: each example's items, and then its row of `last`. */
struct value op_append(struct graph *graph, struct value items, struct value last);

/* [items, the most that an example can have]: each item's distance from its last, one-hot. */
struct value op_positions(struct graph *graph, size_t rows);

/* [items, 4 * width] = [q, k, q - k, q * k], for a query [examples, width] and keys [items, width].
 */
struct value op_compare(struct graph *graph, struct value query, struct value keys);

/* [items, width]: scaled dot-product attention among each example's items, for x [items, 3 * width]
 * = [queries, keys, values], each in `heads` equal parts. */
struct value op_self_attention(struct graph *graph, struct value x, size_t heads);

/* ---- Losses (loss_operations.c) ---- */

/* Each adds `weight` times its loss to the examples'. x is [examples, 1], and `label` is a column
 * of the batch's labels. */
void op_binary_loss(struct graph *graph, struct value x, size_t label, double weight);
void op_squared_loss(struct graph *graph, struct value x, size_t label, double weight);

struct retrieval_spec {
    struct value queries; /* [examples, width], already divided by the temperature */
    struct value items;   /* likewise */
    size_t frequencies;   /* a table of width 1, which starts at 0 and has SGD at a rate of 1 */
    size_t slot;          /* of the item's id, in that table's group */
    double weight;
};

/* Each query's softmax over the batch's items. The table learns the sum, over all updates so far,
 * of an item's share of the examples. That is a multiple of its frequency, which is all that a
 * softmax can tell. */
void op_retrieval_loss(struct graph *graph, struct retrieval_spec spec);
