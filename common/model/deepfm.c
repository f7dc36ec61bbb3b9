/* DeepFM, and the four models that are parts of it. With x = [embeddings | numeric features]:
 *
 *   lr        = the sum of the ids' weights + linear(numeric features)
 *   fm        = lr + the dot product of every pair of embeddings
 *   dnn       = mlp(x)
 *   wide-deep = lr + mlp(x)
 *   deepfm    = fm + mlp(x) */
#include "common/model/row_layers.h"

enum part {
    FIRST_ORDER = 1,
    PAIRS = 2,
    DEEP = 4
};

struct deepfm {
    struct first_order first_order;
    struct embedding embedding;
    struct fm fm;
    struct mlp mlp;
};

static void declare(struct model *model, void *layers)
{
    struct deepfm *deepfm = layers;
    unsigned parts = model->kind->parts;
    if (parts & FIRST_ORDER) {
        first_order_declare(model, &deepfm->first_order);
    }
    if (parts & (PAIRS | DEEP)) {
        embedding_declare(model, &deepfm->embedding, parts & DEEP ? model->features->numbers : 0);
    }
    if (parts & PAIRS) {
        fm_declare(model, &deepfm->fm, &deepfm->embedding);
    }
    if (parts & DEEP) {
        mlp_declare(model, &deepfm->mlp, deepfm->embedding.output);
    }
}

static void forward(struct pass *pass, const void *layers)
{
    const struct deepfm *deepfm = layers;
    unsigned parts = pass->model->kind->parts;
    if (parts & FIRST_ORDER) {
        first_order_forward(pass, &deepfm->first_order);
    }
    if (parts & (PAIRS | DEEP)) {
        embedding_forward(pass, &deepfm->embedding, parts & DEEP ? pass_numbers(pass) : NO_MATRIX);
    }
    if (parts & PAIRS) {
        fm_forward(pass, &deepfm->fm);
    }
    if (parts & DEEP) {
        mlp_forward(pass, &deepfm->mlp);
    }
}

static void backward(struct pass *pass, const void *layers)
{
    const struct deepfm *deepfm = layers;
    unsigned parts = pass->model->kind->parts;
    /* The MLP sets the embeddings' deltas, and the pairs add to them. */
    if (parts & DEEP) {
        mlp_backward(pass, &deepfm->mlp);
    } else if (parts & PAIRS) {
        struct matrix deltas = pass_deltas(pass, deepfm->embedding.output);
        COMPUTE(pass, clear, deltas.values, deltas.rows * deltas.stride);
    }
    if (parts & PAIRS) {
        fm_backward(pass, &deepfm->fm);
    }
    if (parts & (PAIRS | DEEP)) {
        embedding_backward(pass, &deepfm->embedding);
    }
    if (parts & FIRST_ORDER) {
        first_order_backward(pass, &deepfm->first_order);
    }
}

const struct model_kind MODEL_LR = {"lr", FIRST_ORDER, MODEL_LAYERS(deepfm)};
const struct model_kind MODEL_FM = {"fm", FIRST_ORDER | PAIRS, MODEL_LAYERS(deepfm)};
const struct model_kind MODEL_DNN = {"dnn", DEEP, MODEL_LAYERS(deepfm)};
const struct model_kind MODEL_WIDE_DEEP = {"wide-deep", FIRST_ORDER | DEEP, MODEL_LAYERS(deepfm)};
const struct model_kind MODEL_DEEPFM = {"deepfm", FIRST_ORDER | PAIRS | DEEP, MODEL_LAYERS(deepfm)};
