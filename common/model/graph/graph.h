/* A model's computation, as a list of nodes in the order in which they run. Each applies one
 * operation (operations.h) to earlier values. The backward pass takes the list in reverse.
 *
 * A value is a matrix. Most have a row for each example. A sequence has a row for each item of each
 * example, end to end with no padding, so no work is spent on short histories.
 *
 * Building cannot fail visibly: the graph keeps its first error, does nothing more, and hands out
 * dummy values, so that a model reads as its formula. Check `failed` at the end. */
#pragma once

#include "common/model/backend/backend.h"
#include "common/store/schema.h"

enum {
    NODE_INPUTS_MAX = 3,
    NODES_MAX = 1 << 16,
    EXAMPLE_VALUES_MAX = 1 << 24, /* over all of a graph's values, with its sequences full */
    ROWS_OF_EXAMPLES = 0          /* the first row set */
};

/* How a dimension follows from the data's columns. A job that changes those must know. */
enum axis {
    AXIS_FIXED,
    AXIS_NUMBERS,
    AXIS_EMBEDDED, /* --dim values for each slot, and then the numeric features */
    AXIS_PAIRS,    /* --dim values, and then one for each pair of the slots and one more vector */
};

/* What a value's rows stand for. Each example has its items of a sequence, if there is one, and
 * `extra` more rows. */
struct row_set {
    size_t length; /* of the sequence, at most; 0 if there is none */
    size_t group;  /* where its ids are */
    size_t slot;
    size_t leader; /* sequences that have been joined have the same */
    size_t extra;
    bool is_square; /* in training each example has one more row for every example */
    size_t width;   /* of all of its buffers; set by the plan */
};

/* Room for a matrix, and for the loss's derivatives by it, which are called its deltas. */
struct buffer {
    size_t rows; /* a row set */
    size_t width;
    size_t parent;     /* the buffer that it has been moved into, or itself */
    size_t first;      /* its first column there */
    bool movable;      /* its operation can write rows with gaps between them */
    bool rectified;    /* its operation ends in a ReLU */
    bool is_result;    /* the host reads it */
    bool needs_deltas; /* it depends on something that is trained */

    /* Set by the plan. */
    size_t offset; /* in columns, among the buffers of its row set */
    size_t readers;
    bool needed;     /* for a result */
    bool has_deltas; /* a loss depends on it */
    bool gated;      /* its reader takes the deltas back through the ReLU */
};

/* Some columns of a buffer. */
struct value {
    size_t buffer;
    size_t first;
    size_t width;
    enum axis axis;
};

/* Where a backward pass puts an input's deltas. */
struct route {
    enum {
        ROUTE_DISCARD,
        ROUTE_DIRECT,
        ROUTE_ADD /* into scratch memory, and from there onto those of the input's other readers */
    } kind;
    bool clears; /* the whole buffer's deltas, first */
    struct value scratch;
};

struct node {
    const struct operation *operation;
    struct value inputs[NODE_INPUTS_MAX];
    size_t input_count;
    struct value output;
    struct value kept; /* from the forward pass for the backward one, if it has a width */
    size_t segments;   /* the row set of the sequence that it works along */
    bool has_weights;
    size_t weights; /* where its tensors start in the dense weights */
    bool has_table;
    size_t table;

    /* What these mean is up to the operation. */
    size_t first;
    size_t count;
    double factor;
    bool flag;
    bool relu;
    bool holds_bias;

    /* Set by the plan. */
    bool runs_backward;
    struct route routes[NODE_INPUTS_MAX];
};

/* A node's matrices in one pass, wherever the back end keeps them. */
struct op_call {
    const struct backend *backend;
    struct backend_context *context;
    const struct node *node;
    const struct device_buffers *buffers;
    bool trains;
    struct matrix x[NODE_INPUTS_MAX];
    struct matrix y;
    struct matrix kept;
    struct segments segments;
    const float *weights;
    const struct id_group *ids; /* of its table */
    const float *embeddings;
    uint64_t seed; /* of this batch's place in the job */

    /* In training. */
    struct matrix dx[NODE_INPUTS_MAX];
    struct matrix dy;
    bool gates_input;
    float *gradients; /* laid out like `weights` */
    float *embedding_gradients;
    double example_share; /* of each example's loss in the gradient: 1, or 1 / examples */
};

#define COMPUTE(call, kernel, ...) (call)->backend->kernel((call)->context, __VA_ARGS__)

struct operation {
    void (*forward)(const struct op_call *call); /* sets y */
    /* Sets the gradients of its weights, adds to those of its embeddings, and gives dx. */
    void (*backward)(const struct op_call *call);
    enum {
        DELTAS_SET,
        DELTAS_ADD,
        DELTAS_NONE, /* it has no dx, or works on dy in place */
    } deltas;
    bool movable;  /* as for a buffer */
    bool can_gate; /* it heeds `gates_input`, and takes NO_MATRIX for a dx that is not wanted */
    bool is_loss;  /* it has only a backward pass, which starts the deltas */
};

struct tensor_axes {
    enum axis rows;
    enum axis columns;
};

struct graph {
    struct schema *schema; /* receives the tables and tensors */
    struct ARRAY_OF(struct row_set) row_sets;
    struct ARRAY_OF(struct buffer) buffers;
    struct ARRAY_OF(struct node) nodes;
    struct indexes table_groups; /* the group of ids that each table is read by */
    struct ARRAY_OF(struct tensor_axes) tensor_axes;
    size_t dense_count;
    size_t example_values;
    bool failed;
    struct error error;

    /* Set by the plan. */
    size_t result_width;
    bool has_idle_weights; /* that no loss depends on */
};

/* Call graph_close() afterwards, also on failure. */
bool graph_init(struct graph *graph, struct schema *schema, struct error *error);
void graph_close(struct graph *graph);

/* Each returns the new one's position; a tensor's is its offset in the dense weights. The tensor is
 * named LAYER.PART. */
size_t graph_add_row_set(struct graph *graph, struct row_set rows);
size_t graph_add_table(struct graph *graph, struct table_spec table, size_t group);
size_t graph_add_tensor(struct graph *graph, const char *layer, const char *part,
                        struct tensor_spec tensor, struct tensor_axes axes);

struct value graph_add_buffer(struct graph *graph, size_t rows, size_t width);

/* Returns the node's output. If that has no width yet, it gets a buffer like its first input. */
struct value graph_add_node(struct graph *graph, struct node node);

static inline size_t graph_rows_of(const struct graph *graph, struct value value)
{
    return graph->buffers.items[value.buffer].rows;
}

/* Whether two values have the same rows, given that their sequences are equally long in each
 * example. If so, the data is held to that from now on. */
bool graph_join_rows(struct graph *graph, struct value a, struct value b);

/* Whether `value` is computed from `source`. It is only for advice, so it is false if memory has
 * run out. */
bool graph_depends_on(const struct graph *graph, struct value value, struct value source);

/* "[examples, 16]" or, for a sequence, "[examples, up to 30, 16]". */
struct shape {
    char text[64];
};
struct shape graph_shape(const struct graph *graph, struct value value);

static inline struct value value_columns(struct value value, size_t first, size_t width)
{
    return (struct value){value.buffer, value.first + first, width, AXIS_FIXED};
}
