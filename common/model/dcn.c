/* Deep & Cross, version 2, with the two networks side by side:
 *   x[0]     = [embeddings | numeric features]
 *   x[i + 1] = x[0] * cross.i(x[i]) + x[i]
 *   logit    = head(x[depth]) + mlp(x[0])
 * Every x[i] is [examples, slots * dim + numeric features]. */
#include "common/model/row_layers.h"

struct dcn {
    struct embedding embedding;
    size_t depth;
    struct linear cross[HIDDEN_LAYERS_MAX];
    struct activation x[HIDDEN_LAYERS_MAX + 1];
    struct activation scratch;
    struct linear head;
    struct mlp mlp;
};

static void declare(struct model *model, void *layers)
{
    struct dcn *dcn = layers;
    embedding_declare(model, &dcn->embedding, model->features->numbers);
    dcn->x[0] = dcn->embedding.output;
    size_t width = dcn->x[0].width;
    for (; dcn->depth < model->settings->cross_layers; dcn->depth++) {
        linear_declare_numbered(model, &dcn->cross[dcn->depth], "cross", dcn->depth,
                                (struct linear_spec){.inputs = width,
                                                     .outputs = width,
                                                     .input_axis = AXIS_EMBEDDED,
                                                     .output_axis = AXIS_EMBEDDED});
        dcn->x[dcn->depth + 1] = model_add_activation(model, width);
    }
    dcn->scratch = model_add_activation(model, width);
    linear_declare_numbered(
        model, &dcn->head, "head", 0,
        (struct linear_spec){.inputs = width, .outputs = 1, .input_axis = AXIS_EMBEDDED});
    mlp_declare(model, &dcn->mlp, dcn->x[0]);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct dcn *dcn = layers;
    embedding_forward(pass, &dcn->embedding, pass_numbers(pass));
    struct matrix first = pass_values(pass, dcn->x[0]);
    struct matrix x = first;
    for (size_t i = 0; i < dcn->depth; i++) {
        struct matrix next = pass_values(pass, dcn->x[i + 1]);
        COMPUTE(pass, multiply_add, next, first, linear_forward(pass, &dcn->cross[i], x), x);
        x = next;
    }
    COMPUTE(pass, add, pass_logits(pass), linear_forward(pass, &dcn->head, x), 1);
    mlp_forward(pass, &dcn->mlp);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct dcn *dcn = layers;
    struct matrix first_deltas = pass_deltas(pass, dcn->x[0]);
    struct matrix through = pass_deltas(pass, dcn->scratch);
    struct matrix deltas = pass_deltas(pass, dcn->x[dcn->depth]); /* of each x[i] in turn */
    mlp_backward(pass, &dcn->mlp);
    linear_backward(pass, &dcn->head, pass_values(pass, dcn->x[dcn->depth]), deltas,
                    pass_logit_deltas(pass));
    for (size_t i = dcn->depth; i-- > 0;) {
        struct activation crossed = dcn->cross[i].output;
        COMPUTE(pass, multiply_add, first_deltas, deltas, pass_values(pass, crossed), first_deltas);
        COMPUTE(pass, multiply_add, pass_deltas(pass, crossed), deltas,
                pass_values(pass, dcn->x[0]), NO_MATRIX);
        linear_backward(pass, &dcn->cross[i], pass_values(pass, dcn->x[i]), through,
                        pass_deltas(pass, crossed));
        COMPUTE(pass, add, deltas, through, 1);
    }
    COMPUTE(pass, add, first_deltas, deltas, 1);
    embedding_backward(pass, &dcn->embedding);
}

const struct model_kind MODEL_DCN = {"dcn", MODEL_LAYERS(dcn)};
