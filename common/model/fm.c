/* A factorisation machine: logit = logistic regression + fm(rows). */
#include "common/model/row_layers.h"

struct machine {
    struct first_order first_order;
    struct embedding embedding;
    struct fm fm;
};

static void declare(struct model *model, void *layers)
{
    struct machine *machine = layers;
    first_order_declare(model, &machine->first_order);
    embedding_declare(model, &machine->embedding, 0);
    fm_declare(model, &machine->fm, &machine->embedding);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct machine *machine = layers;
    first_order_forward(pass, &machine->first_order);
    embedding_forward(pass, &machine->embedding, (struct matrix){0});
    fm_forward(pass, &machine->fm);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct machine *machine = layers;
    struct matrix deltas = pass_deltas(pass, machine->embedding.output);
    pass->backend->clear(deltas.values, deltas.rows * deltas.stride);
    fm_backward(pass, &machine->fm);
    embedding_backward(pass, &machine->embedding);
    first_order_backward(pass, &machine->first_order);
}

const struct model_kind MODEL_FM = {"fm", sizeof(struct machine), declare, forward, backward};
