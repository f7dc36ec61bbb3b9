/* The layers that read embeddings: each a declaration, a forward and a backward pass. */
#pragma once

#include "common/model/dense_layers.h"

/* output [examples, width] = the sum of an example's embeddings, over one group of ids. The
 * backward pass takes dy of that shape, and adds to the table's gradient [distinct keys, width]. */
struct pooling {
    size_t table;
    struct activation output;
};

void pooling_declare(struct model *model, struct pooling *layer, const char *name, size_t group,
                     size_t width, struct initializer initializer);
struct matrix pooling_forward(struct pass *pass, const struct pooling *layer);
void pooling_backward(struct pass *pass, const struct pooling *layer, struct matrix dy);

/* Logistic regression: adds a weight for each id and a linear function of the numeric features to
 * the logits. Everything starts at zero. */
struct first_order {
    struct pooling ids;
    struct linear numbers;
};

void first_order_declare(struct model *model, struct first_order *layer);
void first_order_forward(struct pass *pass, const struct first_order *layer);
void first_order_backward(struct pass *pass, const struct first_order *layer);

/* output [examples, slots * dim + tail] = [each slot's embedding | a tail, such as the numeric
 * features]. The backward pass adds to the table's gradient, and leaves the tail to the caller. */
struct embedding {
    size_t table;
    size_t rows_width; /* slots * dim */
    struct activation output;
};

void embedding_declare(struct model *model, struct embedding *layer, size_t tail_width);
void embedding_forward(struct pass *pass, const struct embedding *layer, struct matrix tail);
void embedding_backward(struct pass *pass, const struct embedding *layer);

/* A factorisation machine: adds the dot product of every pair of the slots' embeddings to the
 * logits. The backward pass adds to the embedding's deltas. */
struct fm {
    const struct embedding *input;
    bool pairs_ids;         /* there is one slot, as in libsvm, so the pairs are those of its ids */
    struct activation sums; /* [examples, dim], over the slots */
    struct activation scratch; /* [examples, dim] */
};

void fm_declare(struct model *model, struct fm *layer, const struct embedding *input);
void fm_forward(struct pass *pass, const struct fm *layer);
void fm_backward(struct pass *pass, const struct fm *layer);
