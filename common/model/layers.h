/* The layers that take several operations, for built-in models and model files alike. Their weights
 * start as PyTorch's do. */
#pragma once

#include "common/model/graph/operations.h"

/* NAME.PART.NUMBER, without the part if that is "". */
struct layer_name {
    char text[NAME_BYTES];
};
struct layer_name layer_name(const char *name, const char *part, size_t number);

/* Gives the spec the starting weights of PyTorch's Linear. */
struct value layer_linear(struct graph *graph, struct value x, struct linear_spec spec);

struct mlp_spec {
    const char *name;      /* its layers are NAME.0, NAME.1 and so on */
    const char *norm_name; /* likewise their batch normalisations; NULL for none */
    const struct indexes *hidden;
    enum activation activation;
    double dropout;
    size_t first_mask; /* the number of its first layer's dropout mask */
};

/* Each layer is linear, normalisation, activation, dropout. There is no output layer. */
struct value layer_mlp(struct graph *graph, struct value x, struct mlp_spec spec);

/* DCNv2: x[i + 1] = x[0] * NAME.i(x[i]) + x[i] */
struct value layer_cross(struct graph *graph, struct value x, const char *name, size_t depth);

/* FinalMLP: [rows, 1], the sum of x[h]' NAME.h y[h] over `heads` equal parts of each. */
struct value layer_bilinear(struct graph *graph, struct value x, struct value y, const char *name,
                            size_t heads);

/* DIN: [examples, width], the sum of the keys, each times NAME.out(mlp([q, k, q - k, q * k])). */
struct value layer_attention(struct graph *graph, struct value query, struct value keys,
                             struct mlp_spec mlp, bool softmax);

struct transformer_spec {
    const char *name;
    size_t heads;
    size_t depth;
    size_t hidden;
    double dropout;
    size_t first_mask; /* it uses three for each block */
};

/* Blocks as PyTorch's TransformerEncoderLayer has them by default, over each example's items. */
struct value layer_transformer(struct graph *graph, struct value items,
                               struct transformer_spec spec);

/* MMoE: the sum of the experts, each times its part of softmax(NAME.gate(gate)). */
struct value layer_mixture(struct graph *graph, const struct value *experts, size_t count,
                           struct value gate, const char *name);
