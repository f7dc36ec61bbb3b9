/* The kernels of portable.c over vectors, written once for every instruction set.
 *
 * The including file has the type `vector` (with the compiler's + - * /), LANES, and:
 *   load(from, left), store(to, left, v)   touch only the first min(left, LANES) values
 *   splat(x), root(v), magnitude(v)
 *   larger(a, b)                           a > b ? a : b
 *   keep_if_less(v, a, b)                  a < b ? v : 0
 *   drop_if_less(v, a, b)                  a < b ? 0 : v
 *   any_nan(v)
 *   matching_slots(probe)                  a bit for each slot of the bucket that matches */

#include "common/simd/plain_kernels.inc"

#include "common/simd/dot_rows.inc"

#include <math.h>
#include <string.h>

#define EACH_VECTOR(j, count) for (size_t j = 0; j < (count); j += LANES)

static bool all_finite(const float *values, size_t count)
{
    /* x * 0 is a NaN unless x is finite. */
    vector poison = splat(0);
    EACH_VECTOR (i, count) {
        poison += load(values + i, count - i) * 0;
    }
    return !any_nan(poison);
}

/* Rows are short and lie close together, where a masked access stalls on a neighbour's store. So
 * they are cut into whole vectors of falling sizes. */
typedef float whole __attribute__((vector_size(LANES * 4), aligned(4), may_alias));
typedef float eight __attribute__((vector_size(32), aligned(4), may_alias));
typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
typedef float two __attribute__((vector_size(8), aligned(4), may_alias));

#define EACH_PART(count, step)                                             \
    do {                                                                   \
        size_t at = 0;                                                     \
        for (; at + LANES <= (count); at += LANES) {                       \
            step(whole);                                                   \
            __asm__(""); /* or the loop would become a call of memcpy() */ \
        }                                                                  \
        if (LANES > 8 && ((count)&8)) {                                    \
            step(eight);                                                   \
            at += 8;                                                       \
        }                                                                  \
        if ((count)&4) {                                                   \
            step(four);                                                    \
            at += 4;                                                       \
        }                                                                  \
        if ((count)&2) {                                                   \
            step(two);                                                     \
            at += 2;                                                       \
        }                                                                  \
        if ((count)&1) {                                                   \
            step(float);                                                   \
        }                                                                  \
    } while (0)
#define PART(type, values) (*(type *)((values) + at))

static inline void sum_of(float *out, const float *left, const float *right, size_t count)
{
#define SUM(type) PART(type, out) = PART(const type, left) + PART(const type, right)
    EACH_PART(count, SUM);
}

static inline void copy(float *to, const float *from, size_t count)
{
#define COPY(type) PART(type, to) = PART(const type, from)
    EACH_PART(count, COPY);
}

static inline void add(float *sum, const float *addend, size_t count)
{
    sum_of(sum, sum, addend, count);
}

/* Compiles a statement apart for each of the commonest widths, in which `width` is a constant. */
#define BY_WIDTH(any_width, statement)        \
    do {                                      \
        if ((any_width) == 1) {               \
            const size_t width = 1;           \
            statement;                        \
        } else if ((any_width) == 8) {        \
            const size_t width = 8;           \
            statement;                        \
        } else {                              \
            const size_t width = (any_width); \
            statement;                        \
        }                                     \
    } while (0)

static void copy_rows(float *out, const float *const *rows, size_t count, size_t row_width)
{
    BY_WIDTH(
        row_width, for (size_t i = 0; i < count; i++) { copy(out + i * width, rows[i], width); });
}

static void add_rows(float *out, const float *const *left, const float *const *right, size_t count,
                     size_t row_width)
{
    BY_WIDTH(
        row_width,
        for (size_t i = 0; i < count; i++) { sum_of(out + i * width, left[i], right[i], width); });
}

static void sgd(const struct update *update, float *const *rows, const float *gradients,
                size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        EACH_VECTOR (j, width) {
            size_t left = width - j;
            float *weights = rows[i] + j;
            vector old = load(weights, left);
            vector gradient = load(gradients + j, left) * u.gradient_scale + u.l2 * old;
            store(weights, left, old * u.keep - u.rate * gradient);
        }
    }
}

static inline void adagrad_rows(const struct update *update, float *const *rows,
                                const float *gradients, size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        EACH_VECTOR (j, width) {
            size_t left = width - j;
            float *weights = rows[i] + j;
            vector old = load(weights, left);
            vector gradient = load(gradients + j, left) * u.gradient_scale + u.l2 * old;
            vector squares = load(weights + u.stride, left) + gradient * gradient;
            store(weights + u.stride, left, squares);
            store(weights, left, old * u.keep - u.rate * (gradient / (root(squares) + u.epsilon)));
        }
    }
}

static void adagrad(const struct update *update, float *const *rows, const float *gradients,
                    size_t count, size_t row_width)
{
    BY_WIDTH(row_width, adagrad_rows(update, rows, gradients, count, width));
}

static inline vector move_moment(vector moment, vector target, double beta)
{
    vector moved = (float)beta * moment + (float)(1 - beta) * target;
    return drop_if_less(moved, magnitude(moved), splat(MOMENT_MIN));
}

static void adam(const struct update *update, float *const *rows, const float *gradients,
                 size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        EACH_VECTOR (j, width) {
            size_t left = width - j;
            float *weights = rows[i] + j;
            vector old = load(weights, left);
            vector gradient = load(gradients + j, left) * u.gradient_scale + u.l2 * old;
            vector first = move_moment(load(weights + u.stride, left), gradient, ADAM_BETA1);
            vector second =
                move_moment(load(weights + 2 * u.stride, left), gradient * gradient, ADAM_BETA2);
            store(weights + u.stride, left, first);
            store(weights + 2 * u.stride, left, second);
            store(weights, left,
                  old * u.keep - u.rate * (first / (root(second) * u.root_scale + u.epsilon)));
        }
    }
}

static void gather(struct matrix out, const float *rows, struct lookup lookup)
{
    for (size_t e = 0; e < out.rows; e++, lookup.index += lookup.slots) {
        float *to = out.values + e * out.stride;
        BY_WIDTH(
            lookup.width, for (size_t s = 0; s < lookup.slots; s++) {
                copy(to + s * width, rows + lookup.index[s] * width, width);
            });
    }
}

static void scatter_add(float *rows, struct matrix deltas, struct lookup lookup)
{
    for (size_t e = 0; e < deltas.rows; e++, lookup.index += lookup.slots) {
        const float *from = deltas.values + e * deltas.stride;
        BY_WIDTH(
            lookup.width, for (size_t s = 0; s < lookup.slots; s++) {
                add(rows + lookup.index[s] * width, from + s * width, width);
            });
    }
}

static void add_bias(struct matrix x, const float *bias, bool relu)
{
    vector floor = splat(relu ? 0 : -INFINITY);
    for (size_t r = 0; r < x.rows; r++) {
        float *row = x.values + r * x.stride;
        EACH_VECTOR (c, x.columns) {
            size_t left = x.columns - c;
            store(row + c, left, larger(floor, load(row + c, left) + load(bias + c, left)));
        }
    }
}

static void relu_backward(float *deltas, const float *outputs, size_t count)
{
    EACH_VECTOR (i, count) {
        size_t left = count - i;
        store(deltas + i, left,
              keep_if_less(load(deltas + i, left), splat(0), load(outputs + i, left)));
    }
}

static void sum_columns(float *sums, struct matrix x)
{
    /* A band of rows at a time keeps the sums in a register and the reads in the cache. */
    enum {
        BAND_ROWS = 16
    };
    memset(sums, 0, x.columns * sizeof(float));
    for (size_t top = 0; top < x.rows; top += BAND_ROWS) {
        EACH_VECTOR (c, x.columns) {
            size_t left = x.columns - c;
            vector sum = load(sums + c, left);
            for (size_t r = top; r < top + BAND_ROWS && r < x.rows; r++) {
                sum += load(x.values + r * x.stride + c, left);
            }
            store(sums + c, left, sum);
        }
    }
}

static void fm_forward(float *sums, float *terms, struct matrix x, size_t width)
{
    for (size_t r = 0; r < x.rows; r++) {
        EACH_VECTOR (j, width) {
            vector sum = splat(0);
            vector squares = splat(0);
            for (size_t c = j; c < x.columns; c += width) {
                vector value = load(x.values + r * x.stride + c, width - j);
                sum += value;
                squares += value * value;
            }
            store(sums + r * width + j, width - j, sum);
            store(terms + r * width + j, width - j, sum * sum - squares);
        }
    }
}

static void fm_backward(float *deltas, struct matrix x, const float *sums, const float *scales,
                        size_t width)
{
    /* Slot by slot within a band of rows: a load straight after a masked store to the same cache
     * line would stall. */
    enum {
        BAND_ROWS = 16
    };
    for (size_t top = 0; top < x.rows; top += BAND_ROWS) {
        for (size_t c = 0; c < x.columns; c += width) {
            for (size_t r = top; r < top + BAND_ROWS && r < x.rows; r++) {
                EACH_VECTOR (j, width) {
                    size_t left = width - j;
                    size_t at = r * x.stride + c + j;
                    vector others = load(sums + r * width + j, left) - load(x.values + at, left);
                    store(deltas + at, left, load(deltas + at, left) + scales[r] * others);
                }
            }
        }
    }
}

#include "common/simd/kernel_list.inc"

static void match_tags(uint32_t *slots, const struct probe *probes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        unsigned matches = matching_slots(probes[i]);
        uint32_t first = probes[i].bucket[__builtin_ctz(matches | 1U << (BUCKET_SLOTS - 1))];
        slots[i] = first & -(uint32_t)(matches != 0);
    }
}
