/* Wide & Deep: logit = logistic regression + mlp([rows | numbers]). */
#include "common/model/row_layers.h"

struct wide_deep {
    struct first_order wide;
    struct embedding embedding;
    struct mlp mlp;
};

static void declare(struct model *model, void *layers)
{
    struct wide_deep *wide_deep = layers;
    first_order_declare(model, &wide_deep->wide);
    embedding_declare(model, &wide_deep->embedding, model->features->numbers);
    mlp_declare(model, &wide_deep->mlp, wide_deep->embedding.output);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct wide_deep *wide_deep = layers;
    first_order_forward(pass, &wide_deep->wide);
    embedding_forward(pass, &wide_deep->embedding, pass_numbers(pass));
    mlp_forward(pass, &wide_deep->mlp);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct wide_deep *wide_deep = layers;
    mlp_backward(pass, &wide_deep->mlp);
    embedding_backward(pass, &wide_deep->embedding);
    first_order_backward(pass, &wide_deep->wide);
}

const struct model_kind MODEL_WIDE_DEEP = {"wide-deep", sizeof(struct wide_deep), declare, forward,
                                           backward};
