/* A deep network: logit = mlp([rows | numbers]). */
#include "trainer/model/layers.h"

struct dnn {
    struct embedding embedding;
    struct mlp mlp;
};

static void declare(struct model *model, void *layers, const struct job *job)
{
    struct dnn *dnn = layers;
    embedding_declare(model, &dnn->embedding, job->dim);
    mlp_declare(model, &dnn->mlp, dnn->embedding.output, &job->hidden);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct dnn *dnn = layers;
    embedding_forward(pass, &dnn->embedding);
    mlp_forward(pass, &dnn->mlp);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct dnn *dnn = layers;
    mlp_backward(pass, &dnn->mlp);
    embedding_backward(pass, &dnn->embedding);
}

const struct model_kind MODEL_DNN = {"dnn", sizeof(struct dnn), declare, forward, backward};
