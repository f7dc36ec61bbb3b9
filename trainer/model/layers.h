/* The layers that models are built from: each a declaration, a forward and a backward pass. */
#pragma once

#include "trainer/model/pass.h"

/* output = input * weight' + bias, with an optional ReLU. */
struct linear {
    size_t inputs;
    size_t weight;
    size_t bias;
    bool relu;
    struct activation output;
};

struct linear_spec {
    const char *name;
    size_t inputs;
    size_t outputs;
    bool relu;
    struct initializer weight;
    struct initializer bias;
};

void linear_declare(struct model *model, struct linear *layer, struct linear_spec spec);
struct matrix linear_forward(struct pass *pass, const struct linear *layer, struct matrix x);
/* Leaves dx alone if it has no values. */
void linear_backward(struct pass *pass, const struct linear *layer, struct matrix x,
                     struct matrix dx, struct matrix dy);

/* Linear layers, each feeding the next. The backward pass sets the deltas of `input`. */
struct matrix stack_forward(struct pass *pass, const struct linear *layers, size_t depth,
                            struct matrix x);
void stack_backward(struct pass *pass, const struct linear *layers, size_t depth,
                    struct activation input, struct matrix dy);

/* output = the sum of an example's rows, over one group of ids */
struct pooling {
    size_t table;
    struct activation output;
};

void pooling_declare(struct model *model, struct pooling *layer, const char *name, size_t group,
                     size_t width, struct initializer initializer);
struct matrix pooling_forward(struct pass *pass, const struct pooling *layer);
void pooling_backward(struct pass *pass, const struct pooling *layer, struct matrix dy);

/* Logistic regression: adds a weight for each id and a linear function of the numbers to the
 * logits. Everything starts at zero. */
struct first_order {
    struct pooling ids;
    struct linear numbers;
};

void first_order_declare(struct model *model, struct first_order *layer);
void first_order_forward(struct pass *pass, const struct first_order *layer);
void first_order_backward(struct pass *pass, const struct first_order *layer);

/* output = [a row of `dim` values for each slot | the numbers] */
struct embedding {
    size_t table;
    size_t dim;
    size_t rows_width;
    struct activation output;
};

void embedding_declare(struct model *model, struct embedding *layer, size_t dim);
void embedding_forward(struct pass *pass, const struct embedding *layer);
void embedding_backward(struct pass *pass, const struct embedding *layer);

/* Hidden layers with ReLU, then one output, which is added to the logits. The backward pass sets
 * the input's deltas. */
struct mlp {
    struct activation input;
    size_t depth;
    struct linear layers[HIDDEN_LAYERS_MAX + 1];
};

void mlp_declare(struct model *model, struct mlp *mlp, struct activation input,
                 const struct indexes *hidden);
void mlp_forward(struct pass *pass, const struct mlp *mlp);
void mlp_backward(struct pass *pass, const struct mlp *mlp);

/* A factorisation machine: adds the dot product of every pair of an embedding's rows to the logits.
 * The backward pass adds to the embedding's deltas. */
struct fm {
    const struct embedding *input;
    struct activation sums;
    struct activation scratch;
};

void fm_declare(struct model *model, struct fm *layer, const struct embedding *input);
void fm_forward(struct pass *pass, const struct fm *layer);
void fm_backward(struct pass *pass, const struct fm *layer);
