/* The kernels that a graph's operations are made of, as a table of functions. A matrix has one row
 * for each example or item. Operations never touch a value themselves, so a back end may keep them
 * where it likes.
 *
 * Every function is handed a context, which holds the back end's memory for one pass at a time.
 * Contexts share nothing, so threads that each have their own need no lock. A kernel may only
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
    float *bias;          /* [outputs], or NULL */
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

enum activation {
    ACTIVATION_RELU,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_GELU,
    ACTIVATION_SILU,
    ACTIVATION_NONE,
};

/* Some of the slots of a group of ids. */
struct slots {
    const struct id_group *ids;
    size_t first;
    size_t count;
};

/* Which rows of a matrix of items belong to each of `count` examples. */
struct segments {
    const uint32_t *starts; /* [count + 1], or NULL for zeros */
    size_t extra;           /* each example has so many more */
    size_t count;
    size_t items; /* of all the examples */
};

static inline ANYWHERE struct segments no_segments(void)
{
    struct segments none = {NULL, 0, 0, 0};
    return none;
}
#define NO_SEGMENTS no_segments()

static inline ANYWHERE size_t segment_start(struct segments segments, size_t e)
{
    return (segments.starts ? segments.starts[e] : 0) + e * segments.extra;
}

static inline ANYWHERE size_t segment_length(struct segments segments, size_t e)
{
    return segment_start(segments, e + 1) - segment_start(segments, e);
}

struct loss_terms {
    double *losses;               /* [examples], which it adds to */
    const float *example_weights; /* [examples], or NULL */
    double weight;                /* of this loss among the model's */
    double example_share;         /* multiplies the deltas alone */
};

/* A table's part in a pass. */
struct table_work {
    size_t group;
    size_t values;    /* of its embeddings for the group's distinct keys */
    float *gradients; /* NULL unless it is trained */

    /* Set by `begin`: the same where the back end keeps it. The gradients start at zero. */
    const struct id_group *device_ids;
    const float *device_rows;
    float *device_gradients;
};

/* One batch's pass, as the host has it. */
struct workload {
    const struct batch *batch;
    const float *weights;
    size_t weight_count;
    struct table_work *tables;
    size_t table_count;
    struct indexes starts; /* of all of its segments, end to end */
    size_t value_count;
    size_t result_count; /* so many of the first values go back to the host */
    bool bf16;
    float *dense_gradient; /* NULL unless it is trained on */
};

/* The same where the back end keeps it, with room for the rest. Only its functions may follow these
 * pointers, or those within a table's `device_ids`. */
struct device_buffers {
    float *values;
    float *deltas;        /* the loss's derivatives by those */
    const float *weights; /* the dense ones */
    struct matrix numbers;
    struct matrix labels;
    const float *example_weights; /* [examples], or NULL */
    const uint32_t *starts;
    float *dense_gradient; /* NULL unless it is trained on */
    double *losses;        /* [examples]; they start at zero */
};

/* `count` values, shared equally among the batch's examples. */
static inline struct matrix example_matrix(const struct batch *batch, const void *values,
                                           size_t count)
{
    size_t width = count / batch->examples;
    struct matrix matrix = {(float *)values, batch->examples, width, width};
    return matrix;
}

/* On the host, until the context's next pass. */
struct outcome {
    float *results;
    const double *losses; /* of training, for each example */
};

struct backend_context;

struct backend {
    /* Unless *context is NULL afterwards, it needs `destroy`, also on failure. */
    bool (*create)(struct backend_context **context, struct error *error);
    void (*destroy)(struct backend_context *context);

    /* A pass is `begin`, the kernels, and `finish`, which fills in the workload's gradients. */
    bool (*begin)(struct backend_context *context, const struct workload *workload,
                  struct device_buffers *buffers, struct error *error);
    bool (*finish)(struct backend_context *context, struct outcome *outcome, struct error *error);

    void (*clear)(struct backend_context *context, float *values, size_t count);
    void (*copy)(struct backend_context *context, struct matrix to, struct matrix from);
    /* sum += addend. They do not overlap. */
    void (*add)(struct backend_context *context, struct matrix sum, struct matrix addend);
    void (*scale)(struct backend_context *context, struct matrix y, struct matrix x, float factor);
    /* y = a * b + c, value by value. c may have no values. */
    void (*multiply_add)(struct backend_context *context, struct matrix y, struct matrix a,
                         struct matrix b, struct matrix c);
    /* x has at least one row. */
    void (*sum_columns)(struct backend_context *context, float *sums, struct matrix x);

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

    /* Normalises x in place, and sets y = x * scale + shift, then ReLU if asked. In training
     * `batch` has vectors: it gets the batch's statistics, times `factor`, and `inverses` those of
     * the deviations. */
    void (*norm_forward)(struct backend_context *context, struct matrix y, struct matrix x,
                         struct normaliser layer, struct normaliser batch, float *inverses,
                         float factor, bool relu);
    /* Sets dx and the gradients of the scale and shift. dy is from before the ReLU. */
    void (*norm_backward)(struct backend_context *context, struct matrix dx, struct matrix dy,
                          struct matrix x, struct normaliser layer, struct normaliser gradients,
                          const float *inverses);

    /* Lays each example's slots side by side in y [examples, slots * width]. A slot is an
     * embedding, or the sum of several times their values. The backward pass adds to
     * `row_gradients`. */
    void (*embed_forward)(struct backend_context *context, struct matrix y, const float *rows,
                          struct slots slots);
    void (*embed_backward)(struct backend_context *context, float *row_gradients, struct matrix dy,
                           struct slots slots);

    /* y [items, width] = the embedding of each id of one slot, whose cells the segments follow. */
    void (*items_forward)(struct backend_context *context, struct matrix y, const float *rows,
                          struct slots slot, struct segments segments);
    void (*items_backward)(struct backend_context *context, float *row_gradients, struct matrix dy,
                           struct slots slot, struct segments segments);

    /* y [examples, width] = the sum of each example's embeddings, each times its value. */
    void (*pool_forward)(struct backend_context *context, struct matrix y, const float *rows,
                         const struct id_group *ids);
    void (*pool_backward)(struct backend_context *context, float *row_gradients, struct matrix dy,
                          const struct id_group *ids);

    /* y = the sum of the dot products of every pair of x's vectors, which are as wide as `sums`.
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

    /* The rest are as graph/operations.h describes them. They set their first matrices. */

    void (*activate_forward)(struct backend_context *context, struct matrix y, struct matrix x,
                             enum activation activation);
    void (*activate_backward)(struct backend_context *context, struct matrix dx, struct matrix dy,
                              struct matrix x, struct matrix y, enum activation activation);
    void (*joint_logit_forward)(struct backend_context *context, struct matrix y, struct matrix a,
                                struct matrix b);
    void (*joint_logit_backward)(struct backend_context *context, struct matrix da,
                                 struct matrix dy, struct matrix a, struct matrix b);
    void (*scale_rows)(struct backend_context *context, struct matrix y, struct matrix x,
                       struct matrix factors);
    void (*row_dots)(struct backend_context *context, struct matrix y, struct matrix a,
                     struct matrix b);

    /* Over each segment of one column or, with NO_SEGMENTS, over each row. */
    void (*softmax_forward)(struct backend_context *context, struct matrix y, struct matrix x,
                            struct segments segments);
    void (*softmax_backward)(struct backend_context *context, struct matrix dx, struct matrix dy,
                             struct matrix y, struct segments segments);

    /* `inverses` [rows] keeps what each row was multiplied by. */
    void (*normalize_forward)(struct backend_context *context, struct matrix y, float *inverses,
                              struct matrix x, bool centers);
    void (*normalize_backward)(struct backend_context *context, struct matrix dx, struct matrix dy,
                               struct matrix y, const float *inverses, bool centers);

    /* From items to examples, and back. With `means` both divide by the example's count of items.
     */
    void (*sum_items)(struct backend_context *context, struct matrix y, struct matrix items,
                      struct segments segments, bool means);
    void (*repeat)(struct backend_context *context, struct matrix items, struct matrix x,
                   struct segments segments, bool means);

    /* The segments are those of `whole`. If it `splits`, it sets the other two from that. */
    void (*append)(struct backend_context *context, struct matrix whole, struct matrix items,
                   struct matrix last, struct segments segments, bool splits);
    void (*positions)(struct backend_context *context, struct matrix y, struct segments segments);
    void (*compare_forward)(struct backend_context *context, struct matrix y, struct matrix query,
                            struct matrix keys, struct segments segments);
    void (*compare_backward)(struct backend_context *context, struct matrix dquery,
                             struct matrix dkeys, struct matrix dy, struct matrix query,
                             struct matrix keys, struct segments segments);

    /* `log_totals` [items, heads] is kept for the backward pass, which adds to dx. */
    void (*attention_forward)(struct backend_context *context, struct matrix y,
                              struct matrix log_totals, struct matrix x, struct segments segments);
    void (*attention_backward)(struct backend_context *context, struct matrix dx, struct matrix dy,
                               struct matrix y, struct matrix log_totals, struct matrix x,
                               struct segments segments);

    /* An example whose label is NaN adds nothing. */
    void (*binary_loss)(struct backend_context *context, struct matrix deltas, struct matrix logits,
                        struct matrix labels, struct loss_terms terms);
    void (*squared_loss)(struct backend_context *context, struct matrix deltas, struct matrix x,
                         struct matrix labels, struct loss_terms terms);
    /* Turns the scores [examples, examples] into their deltas. `scratch` is [examples]. */
    void (*retrieval_loss)(struct backend_context *context, struct matrix scores,
                           struct matrix dfrequencies, float *scratch, struct matrix frequencies,
                           struct slots slot, struct loss_terms terms);
};

/* The kernels of struct backend, for a file that has defined each under its field's name. They are
 * in the fields' order, which C++ needs. */
#define BACKEND_KERNELS                                                                           \
    .clear = clear, .copy = copy, .add = add, .scale = scale, .multiply_add = multiply_add,       \
    .sum_columns = sum_columns, .linear_forward = linear_forward,                                 \
    .linear_backward = linear_backward, .relu_backward = relu_backward, .dropout = dropout,       \
    .norm_forward = norm_forward, .norm_backward = norm_backward, .embed_forward = embed_forward, \
    .embed_backward = embed_backward, .items_forward = items_forward,                             \
    .items_backward = items_backward, .pool_forward = pool_forward,                               \
    .pool_backward = pool_backward, .fm_forward = fm_forward, .fm_backward = fm_backward,         \
    .id_fm_forward = id_fm_forward, .id_fm_backward = id_fm_backward,                             \
    .dots_forward = dots_forward, .dots_backward = dots_backward,                                 \
    .activate_forward = activate_forward, .activate_backward = activate_backward,                 \
    .joint_logit_forward = joint_logit_forward, .joint_logit_backward = joint_logit_backward,     \
    .scale_rows = scale_rows, .row_dots = row_dots, .softmax_forward = softmax_forward,           \
    .softmax_backward = softmax_backward, .normalize_forward = normalize_forward,                 \
    .normalize_backward = normalize_backward, .sum_items = sum_items, .repeat = repeat,           \
    .append = append, .positions = positions, .compare_forward = compare_forward,                 \
    .compare_backward = compare_backward, .attention_forward = attention_forward,                 \
    .attention_backward = attention_backward, .binary_loss = binary_loss,                         \
    .squared_loss = squared_loss, .retrieval_loss = retrieval_loss

extern const struct backend BACKEND_CPU;

/* Chooses the kernels for --cpu-level. Call it before starting threads. */
bool backend_cpu_select(const char *level, size_t threads, struct error *error);
