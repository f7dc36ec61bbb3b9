/* A deep network: logit = mlp([rows | numbers]). */
#include "common/model/row_layers.h"

struct dnn {
    struct embedding embedding;
    struct mlp mlp;
};

static void declare(struct model *model, void *layers)
{
    struct dnn *dnn = layers;
    embedding_declare(model, &dnn->embedding, model->features->numbers);
    mlp_declare(model, &dnn->mlp, dnn->embedding.output);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct dnn *dnn = layers;
    embedding_forward(pass, &dnn->embedding, pass_numbers(pass));
    mlp_forward(pass, &dnn->mlp);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct dnn *dnn = layers;
    mlp_backward(pass, &dnn->mlp);
    embedding_backward(pass, &dnn->embedding);
}

const struct model_kind MODEL_DNN = {"dnn", sizeof(struct dnn), declare, forward, backward};
