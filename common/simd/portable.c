/* The kernels in plain C: what runs on any CPU, and the definition that the others must match. */
#include "common/simd/simd.h"

#include <math.h>
#include <string.h>

static bool all_finite(const float *values, size_t count)
{
    unsigned bad = 0;
    for (size_t i = 0; i < count; i++) {
        bad |= !(values[i] * 0 == 0);
    }
    return !bad;
}

static void add(float *sum, const float *addend, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sum[i] += addend[i];
    }
}

static void copy_rows(float *out, const float *const *rows, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++) {
        memcpy(out + i * width, rows[i], width * sizeof(float));
    }
}

static void add_rows(float *out, const float *const *left, const float *const *right, size_t count,
                     size_t width)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < width; j++) {
            out[i * width + j] = left[i][j] + right[i][j];
        }
    }
}

static void sgd(const struct update *update, float *const *rows, const float *gradients,
                size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        float *weights = rows[i];
        for (size_t j = 0; j < width; j++) {
            float gradient = gradients[j] * u.gradient_scale + u.l2 * weights[j];
            weights[j] = weights[j] * u.keep - u.rate * gradient;
        }
    }
}

static void adagrad(const struct update *update, float *const *rows, const float *gradients,
                    size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        float *weights = rows[i];
        float *squares = weights + u.stride;
        for (size_t j = 0; j < width; j++) {
            float gradient = gradients[j] * u.gradient_scale + u.l2 * weights[j];
            squares[j] += gradient * gradient;
            weights[j] =
                weights[j] * u.keep - u.rate * (gradient / (sqrtf(squares[j]) + u.epsilon));
        }
    }
}

static float move_moment(float moment, float target, double beta)
{
    float moved = (float)beta * moment + (float)(1 - beta) * target;
    return fabsf(moved) < MOMENT_MIN ? 0 : moved;
}

static void adam(const struct update *update, float *const *rows, const float *gradients,
                 size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        float *weights = rows[i];
        float *first = weights + u.stride;
        float *second = first + u.stride;
        for (size_t j = 0; j < width; j++) {
            float gradient = gradients[j] * u.gradient_scale + u.l2 * weights[j];
            first[j] = move_moment(first[j], gradient, ADAM_BETA1);
            second[j] = move_moment(second[j], gradient * gradient, ADAM_BETA2);
            weights[j] = weights[j] * u.keep -
                         u.rate * (first[j] / (sqrtf(second[j]) * u.root_scale + u.epsilon));
        }
    }
}

static void gather(struct matrix out, const float *rows, struct lookup lookup)
{
    size_t width = lookup.width;
    for (size_t e = 0; e < out.rows; e++) {
        for (size_t s = 0; s < lookup.slots; s++) {
            memcpy(out.values + e * out.stride + s * width, rows + *lookup.index++ * width,
                   width * sizeof(float));
        }
    }
}

static void scatter_add(float *rows, struct matrix deltas, struct lookup lookup)
{
    size_t width = lookup.width;
    for (size_t e = 0; e < deltas.rows; e++) {
        for (size_t s = 0; s < lookup.slots; s++) {
            add(rows + *lookup.index++ * width, deltas.values + e * deltas.stride + s * width,
                width);
        }
    }
}

static void add_bias(struct matrix x, const float *bias, bool relu)
{
    float floor = relu ? 0 : -INFINITY;
    for (size_t r = 0; r < x.rows; r++) {
        float *row = x.values + r * x.stride;
        for (size_t c = 0; c < x.columns; c++) {
            float value = row[c] + bias[c];
            row[c] = floor > value ? floor : value;
        }
    }
}

static void relu_backward(float *deltas, const float *outputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        deltas[i] = 0 < outputs[i] ? deltas[i] : 0;
    }
}

static void sum_columns(float *sums, struct matrix x)
{
    memset(sums, 0, x.columns * sizeof(float));
    for (size_t r = 0; r < x.rows; r++) {
        add(sums, x.values + r * x.stride, x.columns);
    }
}

static void fm_forward(float *sums, float *terms, struct matrix x, size_t width)
{
    for (size_t r = 0; r < x.rows; r++) {
        const float *row = x.values + r * x.stride;
        for (size_t j = 0; j < width; j++) {
            float sum = 0;
            float squares = 0;
            for (size_t c = j; c < x.columns; c += width) {
                sum += row[c];
                squares += row[c] * row[c];
            }
            sums[r * width + j] = sum;
            terms[r * width + j] = sum * sum - squares;
        }
    }
}

static void fm_backward(float *deltas, struct matrix x, const float *sums, const float *scales,
                        size_t width)
{
    for (size_t r = 0; r < x.rows; r++) {
        for (size_t at = r * x.stride; at < r * x.stride + x.columns; at += width) {
            for (size_t j = 0; j < width; j++) {
                deltas[at + j] += scales[r] * (sums[r * width + j] - x.values[at + j]);
            }
        }
    }
}

#include "common/simd/kernel_list.inc"

static void match_tags(uint32_t *slots, const struct probe *probes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct probe probe = probes[i];
        uint32_t found = 0;
        for (size_t j = BUCKET_SLOTS; j-- > 0;) {
            found = (probe.bucket[j] & probe.tag_mask) == probe.tag ? probe.bucket[j] : found;
        }
        slots[i] = found;
    }
}

#include "common/simd/plain_kernels.inc"

static void dot_rows(struct matrix y, struct matrix x, struct matrix weights)
{
    plain_dot_rows(y, x, weights);
}

const struct simd SIMD_PORTABLE = {.name = "portable", KERNEL_LIST};
