/* The arithmetic that layers are made of, as a table of functions. A matrix has one row for each
 * example. Layers never touch a value themselves, so a back end may keep them where it likes.
 *
 * Every function is handed a context, which holds the back end's memory for one pass at a time.
 * Contexts share nothing, so threads that each have their own need no lock. An operation may only
 * queue its work, and returns no failure: `finish` waits for the work and reports the first. */
#pragma once

#include "common/data/batch.h"
#include "common/simd/matmul.h"
#include "common/simd/simd.h"

/* For an optional argument. */
#define NO_MATRIX ((struct matrix){0})

/* A linear layer's weights, or their gradients. */
struct affine {
    struct matrix weight; /* [outputs, inputs] */
    float *bias;          /* [outputs] */
};

/* Batch normalisation's vectors, or their gradients. A statistic's "gradient" is the batch's own.
 */
struct normaliser {
    float *scale;
    float *shift;
    float *mean;
    float *variance;
};

#define NORM_EPSILON 1e-5F

/* Value i of a matrix is dropped if bits 16 (i % 4) and up of SplitMix64's number i / 4 of the
 * seed, as a 16-bit number, are below `threshold`. */
struct dropout_mask {
    uint64_t seed;
    uint32_t threshold;
    float scale; /* of the others */
};

/* One batch's pass, as the host has it. */
struct workload {
    const struct batch *batch;
    const float *weights;
    size_t weight_count;
    size_t table_count;
    size_t row_values[TABLES_MAX]; /* of each table's embeddings for the batch's distinct keys */
    size_t activation_values;      /* the logits come first */
    bool bf16;

    /* NULL unless it is trained on. */
    float *dense_gradient;
    float *row_gradients[TABLES_MAX];
};

/* The same where the back end keeps it, with room for the rest. Only its functions may follow these
 * pointers, or those within `ids`. */
struct device_buffers {
    float *values;        /* every activation, one after another, each [examples, its width] */
    float *deltas;        /* the loss's derivatives by those */
    const float *weights; /* the dense ones */
    const float *numbers; /* [examples, numeric features] */
    const float *labels;  /* [examples] */
    const float *example_weights;  /* [examples], or NULL */
    const float *rows[TABLES_MAX]; /* [distinct keys, the table's width] */
    const struct id_group *ids[ID_GROUPS_MAX];
    float *dense_gradient;            /* NULL unless it is trained on */
    float *row_gradients[TABLES_MAX]; /* shaped as `rows`; they start at zero */
    double *losses;                   /* [examples] */
};

/* On the host, for each example, until the context's next pass. */
struct outcome {
    float *logits;
    const double *losses; /* of training */
};

struct backend_context;

struct backend {
    /* Unless *context is NULL afterwards, it needs `destroy`, also on failure. */
    bool (*create)(struct backend_context **context, struct error *error);
    void (*destroy)(struct backend_context *context);

    /* A pass is `begin`, the operations, and `finish`, which fills in the workload's gradients. */
    bool (*begin)(struct backend_context *context, const struct workload *workload,
                  struct device_buffers *buffers, struct error *error);
    bool (*finish)(struct backend_context *context, struct outcome *outcome, struct error *error);

    void (*clear)(struct backend_context *context, float *values, size_t count);
    void (*copy)(struct backend_context *context, struct matrix to, struct matrix from);
    /* sum += factor * addend. They do not overlap. */
    void (*add)(struct backend_context *context, struct matrix sum, struct matrix addend,
                float factor);

    /* out = a * b + c, value by value. c may be `out`, or have no values. */
    void (*multiply_add)(struct backend_context *context, struct matrix out, struct matrix a,
                         struct matrix b, struct matrix c);

    /* y [examples, outputs] = x [examples, inputs] * weight' + bias, then ReLU if asked */
    void (*linear_forward)(struct backend_context *context, struct matrix y, struct matrix x,
                           struct affine layer, bool relu);
    /* Sets the layer's gradients, and dx unless it has no values. With `x_is_relu`, dx is taken on
     * back through the ReLU that made x. */
    void (*linear_backward)(struct backend_context *context, struct matrix dx,
                            struct affine gradients, struct matrix dy, struct matrix x,
                            struct affine layer, bool x_is_relu);
    void (*relu_backward)(struct backend_context *context, struct matrix dy, struct matrix y);

    /* Serves values and deltas alike. x has no gaps between its rows. */
    void (*dropout)(struct backend_context *context, struct matrix x, struct dropout_mask mask);

    /* Normalises x in place, and sets y = ReLU(x * scale + shift). In training `batch` has vectors:
     * it gets the batch's statistics, times `factor`, and `inverses` those of the deviations. */
    void (*norm_forward)(struct backend_context *context, struct matrix y, struct matrix x,
                         struct normaliser layer, struct normaliser batch, float *inverses,
                         float factor);
    /* Sets the gradients of the scale and shift, and takes `deltas` from before the ReLU to x's. */
    void (*norm_backward)(struct backend_context *context, struct matrix deltas, struct matrix x,
                          struct normaliser layer, struct normaliser gradients,
                          const float *inverses);

    /* Lays each example's slots side by side in y [examples, slots * width]. A slot is an
     * embedding, or the sum of several times their values. The backward pass adds to
     * `row_gradients`. */
    void (*embed_forward)(struct backend_context *context, struct matrix y, const float *rows,
                          const struct id_group *ids);
    void (*embed_backward)(struct backend_context *context, float *row_gradients, struct matrix dy,
                           const struct id_group *ids);

    /* y [examples, width] = the sum of each example's embeddings, each times its value. */
    void (*pool_forward)(struct backend_context *context, struct matrix y, const float *rows,
                         const struct id_group *ids);
    void (*pool_backward)(struct backend_context *context, float *row_gradients, struct matrix dy,
                          const struct id_group *ids);

    /* Adds to y the dot products of every pair of x's vectors, which are as wide as `sums`.
     * `sums` is kept for the backward pass, which adds to dx; `scratch` has its shape. */
    void (*fm_forward)(struct backend_context *context, struct matrix y, struct matrix sums,
                       struct matrix scratch, struct matrix x);
    void (*fm_backward)(struct backend_context *context, struct matrix dx, struct matrix dy,
                        struct matrix sums, struct matrix x);

    /* The same over every pair of an example's ids, whose embeddings add up to `sums`. The backward
     * pass adds to `row_gradients`. */
    void (*id_fm_forward)(struct backend_context *context, struct matrix y, struct matrix sums,
                          const float *rows, const struct id_group *ids);
    void (*id_fm_backward)(struct backend_context *context, float *row_gradients, struct matrix dy,
                           struct matrix sums, const float *rows, const struct id_group *ids);

    /* y = the dot products of x's vectors of `width` values: (1, 0), (2, 0), (2, 1), (3, 0) and so
     * on. The backward pass sets dx. */
    void (*dots_forward)(struct backend_context *context, struct matrix y, struct matrix x,
                         size_t width);
    void (*dots_backward)(struct backend_context *context, struct matrix dx, struct matrix dy,
                          struct matrix x, size_t width);

    /* Sets each example's cross-entropy, and its logit's delta times `factor`. `weights` may be
     * NULL. */
    void (*loss)(struct backend_context *context, double *losses, struct matrix deltas,
                 struct matrix logits, const float *labels, const float *weights, double factor);
};

/* The operations of struct backend, for a file that has defined each under its field's name. They
 * are in the fields' order, which C++ needs. */
#define BACKEND_OPERATIONS                                                                \
    .clear = clear, .copy = copy, .add = add, .multiply_add = multiply_add,               \
    .linear_forward = linear_forward, .linear_backward = linear_backward,                 \
    .relu_backward = relu_backward, .dropout = dropout, .norm_forward = norm_forward,     \
    .norm_backward = norm_backward, .embed_forward = embed_forward,                       \
    .embed_backward = embed_backward, .pool_forward = pool_forward,                       \
    .pool_backward = pool_backward, .fm_forward = fm_forward, .fm_backward = fm_backward, \
    .id_fm_forward = id_fm_forward, .id_fm_backward = id_fm_backward,                     \
    .dots_forward = dots_forward, .dots_backward = dots_backward, .loss = loss

extern const struct backend BACKEND_CPU;

/* Chooses the kernels for --cpu-level. Call it before starting threads. */
bool backend_cpu_select(const char *level, size_t threads, struct error *error);
