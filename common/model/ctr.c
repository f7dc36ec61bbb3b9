/* PaddlePaddle's test model, for its regression cases:
 *   deep   [examples, 1] = three ReLU layers over the sum of the deep ids' embeddings
 *   wide   [examples, 1] = the sum of the wide ids' weights
 *   scores [examples, 2] = head([deep | wide]), two classes under a softmax
 *   logit                = scores[1] - scores[0] */
#include <math.h>

#include "common/model/row_layers.h"

enum {
    DEEP_GROUP,
    WIDE_GROUP
};
enum {
    DIM = 128,
    DEPTH = 3
};

struct ctr {
    struct pooling deep_sum;
    struct stack deep;
    struct pooling wide_sum;
    struct activation joined;
    struct linear head;
};

static void declare(struct model *model, void *layers)
{
    static const struct initializer CONSTANT = {0.01F, 0};
    static const char *const NAMES[DEPTH] = {"deep.0", "deep.1", "deep.2"};
    static const size_t WIDTHS[DEPTH + 1] = {DIM, 64, 32, 1};
    struct ctr *ctr = layers;
    pooling_declare(model, &ctr->deep_sum, "deep_embedding", DEEP_GROUP, DIM, CONSTANT);
    ctr->deep.depth = DEPTH;
    for (size_t i = 0; i < DEPTH; i++) {
        struct linear_spec spec = {.name = NAMES[i],
                                   .inputs = WIDTHS[i],
                                   .outputs = WIDTHS[i + 1],
                                   .relu = true,
                                   .weight = CONSTANT};
        linear_declare(model, &ctr->deep.layers[i], spec);
        ctr->deep.layers[i].follows_relu = i > 0;
    }
    pooling_declare(model, &ctr->wide_sum, "wide_embedding", WIDE_GROUP, 1, CONSTANT);
    ctr->joined = model_add_activation(model, 2);
    struct initializer xavier = {0, sqrtf(6.0F / (2 + 2))};
    linear_declare(
        model, &ctr->head,
        (struct linear_spec){.name = "head", .inputs = 2, .outputs = 2, .weight = xavier});
}

static struct matrix column(struct matrix matrix, size_t index)
{
    return matrix_columns(matrix, index, 1);
}

static void forward(struct pass *pass, const void *layers)
{
    const struct ctr *ctr = layers;
    struct matrix joined = pass_values(pass, ctr->joined);
    COMPUTE(pass, copy, column(joined, 0),
            stack_forward(pass, &ctr->deep, pooling_forward(pass, &ctr->deep_sum)));
    COMPUTE(pass, copy, column(joined, 1), pooling_forward(pass, &ctr->wide_sum));
    struct matrix scores = linear_forward(pass, &ctr->head, joined);
    COMPUTE(pass, add, pass_logits(pass), column(scores, 1), 1);
    COMPUTE(pass, add, pass_logits(pass), column(scores, 0), -1);
}

static void backward(struct pass *pass, const void *layers)
{
    const struct ctr *ctr = layers;
    struct matrix scores = pass_deltas(pass, ctr->head.output);
    COMPUTE(pass, clear, scores.values, scores.rows * scores.stride);
    COMPUTE(pass, add, column(scores, 1), pass_logit_deltas(pass), 1);
    COMPUTE(pass, add, column(scores, 0), pass_logit_deltas(pass), -1);

    struct matrix joined = pass_deltas(pass, ctr->joined);
    linear_backward(pass, &ctr->head, pass_values(pass, ctr->joined), joined, scores);
    pooling_backward(pass, &ctr->wide_sum, column(joined, 1));

    struct matrix deep = pass_deltas(pass, ctr->deep.layers[DEPTH - 1].output);
    COMPUTE(pass, copy, deep, column(joined, 0));
    stack_backward(pass, &ctr->deep, pass_values(pass, ctr->deep_sum.output),
                   pass_deltas(pass, ctr->deep_sum.output), deep);
    pooling_backward(pass, &ctr->deep_sum, pass_deltas(pass, ctr->deep_sum.output));
}

const struct model_kind MODEL_CTR = {"ctr", MODEL_LAYERS(ctr)};
