/* Logistic regression: logit = sum of the ids' weights + linear(numbers). */
#include "common/model/row_layers.h"

static void declare(struct model *model, void *layers)
{
    first_order_declare(model, layers);
}

static void forward(struct pass *pass, const void *layers)
{
    first_order_forward(pass, layers);
}

static void backward(struct pass *pass, const void *layers)
{
    first_order_backward(pass, layers);
}

const struct model_kind MODEL_LR = {"lr", sizeof(struct first_order), declare, forward, backward};
