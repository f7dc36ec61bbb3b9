/* Vector kernels, chosen at run time.
 *
 * Every level gives the same bits as portable.c, at any offset and length: each output is made by
 * the same IEEE operations in the same order, with no fused multiply-add (the build passes
 * -ffp-contract=off) and no sums across lanes. Kernels may be called from any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

/* A borrowed row-major matrix, whose rows start `stride` values apart. */
struct matrix {
    float *values;
    size_t rows;
    size_t columns;
    size_t stride;
};

/* The constants of one optimizer step. */
struct update {
    float gradient_scale; /* turns a summed gradient into a mean */
    float l2;             /* this times a weight joins its gradient */
    float rate;
    float root_scale; /* Adam multiplies the root of the second moment by this */
    float epsilon;
    float keep; /* weight decay first multiplies a weight by this */
    float momentum;
    float ftrl_l1; /* these two are multiplied by the rate */
    float ftrl_l2;
    size_t stride; /* from a weight to its first state, and on to the next */
};

#define ADAM_BETA1 0.9
#define ADAM_BETA2 0.999
/* Moments become 0 below this, since an idle weight's would decay into slow denormals. */
#define MOMENT_MIN 1e-30F

/* Updates the `width` weights at rows[i], and their state, with the i-th `width` gradients. */
typedef void update_kernel(const struct update *update, float *const *rows, const float *gradients,
                           size_t count, size_t width);

/* Which row each id of a batch stands for. Example e's s-th id is rows[index[e * slots + s]]. */
struct lookup {
    const uint32_t *index;
    size_t slots;
    size_t width;
};

enum {
    BUCKET_SLOTS = 16
};

/* A search of one bucket for the first slot with (slot & tag_mask) == tag. */
struct probe {
    const uint32_t *bucket;
    uint32_t tag;
    uint32_t tag_mask;
};

struct simd {
    const char *name;

    bool (*all_finite)(const float *values, size_t count);
    /* sum[i] += addend[i] */
    void (*add)(float *sum, const float *addend, size_t count);
    /* The i-th `width` values of `out` become rows[i], or left[i] + right[i]. */
    void (*copy_rows)(float *out, const float *const *rows, size_t count, size_t width);
    void (*add_rows)(float *out, const float *const *left, const float *const *right, size_t count,
                     size_t width);

    update_kernel *sgd;
    update_kernel *adagrad;
    update_kernel *rowwise_adagrad; /* its state is one value */
    update_kernel *adam;
    update_kernel *momentum;
    update_kernel *ftrl;

    /* Gives each probe's slot, or 0. */
    void (*match_tags)(uint32_t *slots, const struct probe *probes, size_t count);

    /* Value i is center + radius * (SplitMix64's number first + i of the seed, scaled to [-1, 1)).
     */
    void (*fill_uniform)(float *values, size_t count, uint64_t seed, size_t first, float center,
                         float radius);

    /* To bfloat16, rounding to even; back again; and both in place. */
    void (*narrow)(uint16_t *restrict to, const float *restrict from, size_t count);
    void (*widen)(float *restrict to, const uint16_t *restrict from, size_t count);
    void (*round_to_bf16)(float *values, size_t count);

    /* Lays each example's rows side by side. */
    void (*gather)(struct matrix out, const float *rows, struct lookup lookup);
    /* The reverse: adds each part of `deltas` to the row that it came from, in example order. */
    void (*scatter_add)(float *rows, struct matrix deltas, struct lookup lookup);

    /* y = x times the transposed weights, for prediction. Each value is added up in one order, so
     * its bits depend on neither the level nor the other rows. */
    void (*dot_rows)(struct matrix y, struct matrix x, struct matrix weights);
    /* x = x + bias, and then max(x, 0) if `relu`. A NaN stays a NaN. */
    void (*add_bias)(struct matrix x, const float *bias, bool relu);
    /* Zeroes the deltas of outputs that ReLU cut off. */
    void (*relu_backward)(float *deltas, const float *outputs, size_t count);
    /* sums[c] = the sum of column c, top down */
    void (*sum_columns)(float *sums, struct matrix x);

    /* A row of x holds vectors of `width` values side by side. For each row, gives their sum and
     * the element-wise (square of the sum - sum of the squares). */
    void (*fm_forward)(float *sums, float *terms, struct matrix x, size_t width);
    /* Adds scales[row] * (sum - vector) to each vector's deltas, which are laid out like x. */
    void (*fm_backward)(float *deltas, struct matrix x, const float *sums, const float *scales,
                        size_t width);
};

/* The kernels in use: the portable ones until simd_select() is called. */
extern const struct simd *simd;

/* `level` is "auto", "portable", "avx2", "avx512" or "avx512-bf16". Call it before starting
 * threads. */
bool simd_select(const char *level, struct error *error);

extern const struct simd SIMD_PORTABLE;
#ifdef __x86_64__
extern const struct simd SIMD_AVX2;
extern const struct simd SIMD_AVX512;
#endif
