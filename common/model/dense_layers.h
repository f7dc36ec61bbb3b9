/* The layers that have only dense weights: each a declaration, a forward and a backward pass. */
#pragma once

#include "common/model/pass.h"

/* output [examples, outputs] = x [examples, inputs] * weight' + bias, with an optional ReLU. */
struct linear {
    size_t inputs;
    size_t weight; /* where [outputs, inputs] starts in the dense weights */
    size_t bias;   /* likewise [outputs] */
    bool relu;
    bool follows_relu; /* so the backward pass takes dx on back through that */
    struct activation output;
};

struct linear_spec {
    const char *name;
    size_t inputs;
    size_t outputs;
    bool relu;
    struct initializer weight;
    struct initializer bias;
    enum axis input_axis;
    enum axis output_axis;
};

void linear_declare(struct model *model, struct linear *layer, struct linear_spec spec);

/* Declares PREFIX.NUMBER, which starts as PyTorch's Linear does. */
void linear_declare_numbered(struct model *model, struct linear *layer, const char *prefix,
                             size_t number, struct linear_spec spec);

struct matrix linear_forward(struct pass *pass, const struct linear *layer, struct matrix x);

/* `dy` [examples, outputs] is from before any ReLU. Sets dx, shaped as x, unless it is NO_MATRIX.
 */
void linear_backward(struct pass *pass, const struct linear *layer, struct matrix x,
                     struct matrix dx, struct matrix dy);

/* Batch normalisation, and then ReLU. */
struct norm {
    size_t first; /* of its [4, width] in the dense weights: scale, shift, mean, variance */
    struct activation inverses; /* [width], of the deviations: only the first row is used */
    struct activation output;   /* [examples, width] */
};

/* Linear layers, each feeding the next. */
struct stack {
    size_t depth;
    size_t regularised; /* so many of the first layers are followed by the job's dropout */
    size_t normalised;  /* likewise by batch normalisation */
    struct linear layers[HIDDEN_LAYERS_MAX + 1];
    struct norm norms[HIDDEN_LAYERS_MAX];
};

struct stack_spec {
    const char *name;
    size_t inputs;
    const struct indexes *hidden; /* each with ReLU */
    size_t outputs;
    bool relu; /* after the outputs */
    bool regularises;
    enum axis input_axis;
};

void stack_declare(struct model *model, struct stack *stack, struct stack_spec spec);
struct matrix stack_forward(struct pass *pass, const struct stack *stack, struct matrix x);

/* Sets dx [examples, inputs], unless it is NO_MATRIX. Overwrites dy [examples, outputs]. */
void stack_backward(struct pass *pass, const struct stack *stack, struct matrix x, struct matrix dx,
                    struct matrix dy);

/* The --hidden layers and then one output [examples, 1], which is added to the logits. The backward
 * pass sets the input's deltas. */
struct mlp {
    struct activation input;
    struct stack stack;
};

void mlp_declare(struct model *model, struct mlp *mlp, struct activation input);
void mlp_forward(struct pass *pass, const struct mlp *mlp);
void mlp_backward(struct pass *pass, const struct mlp *mlp);
