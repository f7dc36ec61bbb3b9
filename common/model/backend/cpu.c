/* The CPU back end: common/simd, and OpenBLAS for matrix products where that has none. */
#include <stdlib.h>
#include <string.h>

#include "common/model/backend/backend.h"
#include "common/model/backend/blas.h"
#include "common/model/backend/logistic.h"
#include "common/model/backend/plain.h"

struct backend_context {
    bool bf16;
    bool predicts;
    struct floats scratch;
    struct floats values;
    struct floats deltas;
    struct doubles losses;
};

static _Thread_local struct backend_context *current;

static bool begin(struct backend_context **context, const struct workload *work,
                  struct device_buffers *buffers, struct error *error)
{
    const struct batch *batch = work->batch;
    current = *context = *context ? *context : allocate(1, sizeof **context, error);
    if (!current) {
        return false;
    }
    TRY(ARRAY_RESERVE(&current->scratch, MATMUL_SCRATCH_VALUES, error));
    TRY(ARRAY_RESERVE(&current->values, work->activation_values, error));
    TRY(ARRAY_RESERVE(&current->deltas, work->dense_gradient ? work->activation_values : 0, error));
    TRY(ARRAY_RESERVE(&current->losses, batch->examples, error));
    current->bf16 = work->bf16;
    current->predicts = !work->dense_gradient;
    *buffers = (struct device_buffers){current->values.items,
                                       current->deltas.items,
                                       work->weights,
                                       batch->numbers.items,
                                       batch->labels.items,
                                       batch->weights.count ? batch->weights.items : NULL,
                                       .ids = {&batch->groups[0], &batch->groups[1]},
                                       .dense_gradient = work->dense_gradient,
                                       .losses = current->losses.items};
    for (size_t t = 0; t < work->table_count; t++) {
        buffers->rows[t] = batch->rows[t].items;
        buffers->row_gradients[t] = work->row_gradients[t];
        if (work->row_gradients[t]) {
            memset(work->row_gradients[t], 0, work->row_values[t] * sizeof(float));
        }
    }
    return true;
}

static bool finish(struct outcome *outcome, struct error *error)
{
    (void)error;
    *outcome = (struct outcome){current->values.items, current->losses.items};
    return true;
}

static void destroy(struct backend_context *context)
{
    if (context) {
        free(context->scratch.items);
        free(context->values.items);
        free(context->deltas.items);
        free(context->losses.items);
        free(context);
    }
}

static void clear(float *values, size_t count)
{
    if (count > 0) {
        memset(values, 0, count * sizeof(float));
    }
}

static void copy(struct matrix to, struct matrix from)
{
    for (size_t r = 0; r < to.rows; r++) {
        memcpy(to.values + r * to.stride, from.values + r * from.stride,
               to.columns * sizeof(float));
    }
}

static void add_scaled(float *sum, const float *addend, size_t count, float factor)
{
    if (factor == 1 && count > 1) {
        simd->add(sum, addend, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        sum[i] += factor * addend[i];
    }
}

static void add(struct matrix sum, struct matrix addend, float factor)
{
    for (size_t r = 0; r < sum.rows; r++) {
        add_scaled(sum.values + r * sum.stride, addend.values + r * addend.stride, sum.columns,
                   factor);
    }
}

/* A layer of one output is bound by memory, so it gains nothing from bf16. */
static void multiply(struct affine layer, struct product product)
{
    matmul_kernel *kernel = current->bf16 && layer.weight.rows > 1 ? matmul_find(true) : NULL;
    kernel = kernel ? kernel : matmul_find(false);
    if (kernel) {
        kernel(&product, current->scratch.items);
        return;
    }
    blas_multiply(product.c, product.a, product.a_orientation, product.b, product.b_orientation);
    if (product.bias) {
        simd->add_bias(product.c, product.bias, product.relu);
    }
    if (product.gate) {
        simd->relu_backward(product.c.values, product.gate, product.c.rows * product.c.stride);
    }
}

static void linear_forward(struct matrix y, struct matrix x, struct affine layer, bool relu)
{
    if (current->predicts) {
        simd->dot_rows(y, x, layer.weight);
        simd->add_bias(y, layer.bias, relu);
    } else {
        multiply(layer,
                 (struct product){y, x, PLAIN, layer.weight, TRANSPOSED, layer.bias, relu, NULL});
    }
}

static void linear_backward(struct matrix dx, struct affine gradients, struct matrix dy,
                            struct matrix x, struct affine layer, bool x_is_relu)
{
    simd->sum_columns(gradients.bias, dy);
    multiply(layer, (struct product){gradients.weight, dy, TRANSPOSED, x, PLAIN, .gate = NULL});
    if (dx.values) {
        multiply(layer, (struct product){dx, dy, PLAIN, layer.weight, PLAIN,
                                         .gate = x_is_relu ? x.values : NULL});
    }
}

static void relu_backward(struct matrix dy, struct matrix y)
{
    simd->relu_backward(dy.values, y.values, y.rows * y.stride);
}

static struct lookup lookup_for(struct matrix y, const struct id_group *ids)
{
    return (struct lookup){ids->index.items, ids->slots, y.columns / ids->slots};
}

static void embed_forward(struct matrix y, const float *rows, const struct id_group *ids)
{
    struct lookup lookup = lookup_for(y, ids);
    if (ids->ends.count == 0) {
        simd->gather(y, rows, lookup);
        return;
    }
    for (size_t e = 0, i = 0; e < y.rows; e++) {
        float *sums = y.values + e * y.stride;
        clear(sums, y.columns);
        for (size_t s = 0; s < ids->slots; s++, sums += lookup.width) {
            for (; i < ids->ends.items[e * ids->slots + s]; i++) {
                add_scaled(sums, rows + lookup.index[i] * lookup.width, lookup.width,
                           ids->values.items[i]);
            }
        }
    }
}

static void embed_backward(float *row_gradients, struct matrix dy, const struct id_group *ids)
{
    struct lookup lookup = lookup_for(dy, ids);
    if (ids->ends.count == 0) {
        simd->scatter_add(row_gradients, dy, lookup);
        return;
    }
    for (size_t e = 0, i = 0; e < dy.rows; e++) {
        const float *deltas = dy.values + e * dy.stride;
        for (size_t s = 0; s < ids->slots; s++, deltas += lookup.width) {
            for (; i < ids->ends.items[e * ids->slots + s]; i++) {
                add_scaled(row_gradients + lookup.index[i] * lookup.width, deltas, lookup.width,
                           ids->values.items[i]);
            }
        }
    }
}

static float value_of(const struct id_group *ids, size_t i)
{
    return ids->values.count ? ids->values.items[i] : 1;
}

static void pool_forward(struct matrix y, const float *rows, const struct id_group *ids)
{
    const uint32_t *index = ids->index.items;
    for (size_t e = 0; e < y.rows; e++) {
        size_t first = id_group_start(ids, e);
        size_t end = id_group_start(ids, e + 1);
        float *sums = y.values + e * y.stride;
        if (y.columns == 1) {
            float sum = 0;
            for (size_t i = first; i < end; i++) {
                sum += value_of(ids, i) * rows[index[i]];
            }
            *sums = sum;
            continue;
        }
        clear(sums, y.columns);
        for (size_t i = first; i < end; i++) {
            add_scaled(sums, rows + index[i] * y.columns, y.columns, value_of(ids, i));
        }
    }
}

static void pool_backward(float *row_gradients, struct matrix dy, const struct id_group *ids)
{
    const uint32_t *index = ids->index.items;
    for (size_t e = 0; e < dy.rows; e++) {
        const float *deltas = dy.values + e * dy.stride;
        for (size_t i = id_group_start(ids, e), end = id_group_start(ids, e + 1); i < end; i++) {
            if (dy.columns == 1) {
                row_gradients[index[i]] += value_of(ids, i) * *deltas;
            } else {
                add_scaled(row_gradients + index[i] * dy.columns, deltas, dy.columns,
                           value_of(ids, i));
            }
        }
    }
}

static void fm_forward(struct matrix y, struct matrix sums, struct matrix scratch, struct matrix x)
{
    simd->fm_forward(sums.values, scratch.values, x, sums.columns);
    for (size_t e = 0; e < y.rows; e++) {
        float twice = 0;
        for (size_t c = 0; c < sums.columns; c++) {
            twice += scratch.values[e * sums.columns + c];
        }
        y.values[e] += 0.5F * twice;
    }
}

static void fm_backward(struct matrix dx, struct matrix dy, struct matrix sums, struct matrix x)
{
    simd->fm_backward(dx.values, x, sums.values, dy.values, sums.columns);
}

static void loss(double *losses, struct matrix deltas, struct matrix logits, const float *labels,
                 const float *weights, double factor)
{

    for (size_t e = 0; e < logits.rows; e++) {
        struct logistic outcome = logistic(logits.values[e], labels[e]);
        double weight = weights ? weights[e] : 1;
        deltas.values[e] = (float)(factor * weight * (outcome.probability - labels[e]));
        losses[e] = weight * outcome.loss;
    }
}

const struct backend BACKEND_CPU = {
    .begin = begin,
    .finish = finish,
    .close = destroy,
    .clear = clear,
    .copy = copy,
    .add = add,
    .linear_forward = linear_forward,
    .linear_backward = linear_backward,
    .relu_backward = relu_backward,
    .embed_forward = embed_forward,
    .embed_backward = embed_backward,
    .pool_forward = pool_forward,
    .pool_backward = pool_backward,
    .fm_forward = fm_forward,
    .fm_backward = fm_backward,
    .multiply_add = plain_multiply_add,
    .dropout = plain_dropout,
    .norm_forward = plain_norm_forward,
    .norm_backward = plain_norm_backward,
    .id_fm_forward = plain_id_fm_forward,
    .id_fm_backward = plain_id_fm_backward,
    .dots_forward = plain_dots_forward,
    .dots_backward = plain_dots_backward,
    .loss = loss,
};

bool backend_cpu_select(const char *level, struct error *error)
{
    TRY(simd_select(level, error));
    return matmul_find(false) || blas_load(strcmp(level, "auto") != 0, error);
}
