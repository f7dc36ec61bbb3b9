/* DeepFM: logit = logistic regression + fm(rows) + mlp([rows | numbers]). */
#include "common/model/row_layers.h"

struct deepfm {
    struct first_order first_order;
    struct embedding embedding;
    struct fm fm;
    struct mlp mlp;
};

static void declare(struct model *model, void *layers)
{
    struct deepfm *deepfm = layers;
    first_order_declare(model, &deepfm->first_order);
    embedding_declare(model, &deepfm->embedding, model->features->numbers);
    fm_declare(model, &deepfm->fm, &deepfm->embedding);
    mlp_declare(model, &deepfm->mlp, deepfm->embedding.output);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct deepfm *deepfm = layers;
    first_order_forward(pass, &deepfm->first_order);
    embedding_forward(pass, &deepfm->embedding, pass_numbers(pass));
    fm_forward(pass, &deepfm->fm);
    mlp_forward(pass, &deepfm->mlp);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct deepfm *deepfm = layers;
    mlp_backward(pass, &deepfm->mlp);
    fm_backward(pass, &deepfm->fm);
    embedding_backward(pass, &deepfm->embedding);
    first_order_backward(pass, &deepfm->first_order);
}

const struct model_kind MODEL_DEEPFM = {"deepfm", sizeof(struct deepfm), declare, forward,
                                        backward};
