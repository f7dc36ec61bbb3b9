/* The layers that read rows: each a declaration, a forward and a backward pass. */
#pragma once

#include "common/model/dense_layers.h"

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

/* output = [a row of --dim values for each slot | a tail, such as the numbers] */
struct embedding {
    size_t table;
    size_t rows_width;
    struct activation output;
};

void embedding_declare(struct model *model, struct embedding *layer, size_t tail_width);
void embedding_forward(struct pass *pass, const struct embedding *layer, struct matrix tail);
void embedding_backward(struct pass *pass, const struct embedding *layer);

/* A factorisation machine: adds the dot product of every pair of an embedding's rows to the logits.
 * The backward pass adds to the embedding's deltas. */
struct fm {
    const struct embedding *input;
    bool pairs_ids; /* there is one slot, as in libsvm, so the pairs are those of its ids */
    struct activation sums;
    struct activation scratch;
};

void fm_declare(struct model *model, struct fm *layer, const struct embedding *input);
void fm_forward(struct pass *pass, const struct fm *layer);
void fm_backward(struct pass *pass, const struct fm *layer);
