/* DLRM:
 *   b       = bottom(numeric features)                   [examples, dim]
 *   vectors = [embeddings | b]                           [examples, (slots + 1) * dim]
 *   joined  = [b | the dot product of each pair of them] [examples, dim + (slots + 1) * slots / 2]
 *   logit   = mlp(joined) */
#include "common/model/row_layers.h"

struct dlrm {
    struct stack bottom;
    struct embedding vectors;
    struct mlp top;
};

static void declare(struct model *model, void *layers)
{
    struct dlrm *dlrm = layers;
    size_t dim = model->settings->dim;
    size_t slots = model->features->slots[0];
    stack_declare(model, &dlrm->bottom,
                  (struct stack_spec){.name = "bottom",
                                      .inputs = model->features->numbers,
                                      .hidden = &model->settings->bottom_hidden,
                                      .outputs = dim,
                                      .relu = true,
                                      .input_axis = AXIS_NUMBERS});
    embedding_declare(model, &dlrm->vectors, dim);
    struct activation joined = model_add_activation(model, dim + (slots + 1) * slots / 2);
    joined.axis = AXIS_PAIRS;
    mlp_declare(model, &dlrm->top, joined);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct dlrm *dlrm = layers;
    size_t dim = pass->model->settings->dim;
    struct matrix bottom = stack_forward(pass, &dlrm->bottom, pass_numbers(pass));
    struct matrix joined = pass_values(pass, dlrm->top.input);
    embedding_forward(pass, &dlrm->vectors, bottom);
    COMPUTE(pass, copy, matrix_columns(joined, 0, dim), bottom);
    COMPUTE(pass, dots_forward, matrix_columns(joined, dim, joined.columns - dim),
            pass_values(pass, dlrm->vectors.output), dim);
    mlp_forward(pass, &dlrm->top);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct dlrm *dlrm = layers;
    size_t dim = pass->model->settings->dim;
    struct matrix joined = pass_deltas(pass, dlrm->top.input);
    struct matrix vectors = pass_deltas(pass, dlrm->vectors.output);
    struct matrix bottom = pass_deltas(pass, dlrm->bottom.layers[dlrm->bottom.depth - 1].output);
    mlp_backward(pass, &dlrm->top);
    COMPUTE(pass, dots_backward, vectors, matrix_columns(joined, dim, joined.columns - dim),
            pass_values(pass, dlrm->vectors.output), dim);
    embedding_backward(pass, &dlrm->vectors);
    COMPUTE(pass, copy, bottom, matrix_columns(joined, 0, dim));
    COMPUTE(pass, add, bottom, matrix_columns(vectors, dlrm->vectors.rows_width, dim), 1);
    stack_backward(pass, &dlrm->bottom, pass_numbers(pass), NO_MATRIX, bottom);
}

const struct model_kind MODEL_DLRM = {"dlrm", MODEL_LAYERS(dlrm)};
