/* Kernels that every level takes from this plain C, and leaves to the compiler. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/random.h"
#include "common/simd/bf16.h"

/* The squares are added up in order, as the same bits need. */
static void rowwise_adagrad(const struct update *update, float *const *rows, const float *gradients,
                            size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        float *weights = rows[i];
        float squares = 0;
        for (size_t j = 0; j < width; j++) {
            float gradient = gradients[j] * u.gradient_scale + u.l2 * weights[j];
            squares += gradient * gradient;
        }
        weights[width] += squares / (float)width;
        float rate = u.rate / (sqrtf(weights[width]) + u.epsilon);
        for (size_t j = 0; j < width; j++) {
            weights[j] =
                weights[j] * u.keep - rate * (gradients[j] * u.gradient_scale + u.l2 * weights[j]);
        }
    }
}

static void momentum(const struct update *update, float *const *rows, const float *gradients,
                     size_t count, size_t width)
{
    const struct update u = *update;
    for (size_t i = 0; i < count; i++, gradients += width) {
        float *restrict weights = rows[i];
        float *restrict velocities = rows[i] + u.stride;
        for (size_t j = 0; j < width; j++) {
            float gradient = gradients[j] * u.gradient_scale + u.l2 * weights[j];
            float velocity = u.momentum * velocities[j] + gradient;
            velocities[j] = fabsf(velocity) < MOMENT_MIN ? 0 : velocity;
            weights[j] = weights[j] * u.keep - u.rate * velocity;
        }
    }
}

/* FTRL-proximal, with z kept times the rate so that the rate may change. A weight's first gradient
 * sets z to what stands for its value then; from 0 it would lose that value. */
static void ftrl(const struct update *update, float *const *rows, const float *gradients,
                 size_t count, size_t width)
{
    const struct update u = *update;
    float floor = u.epsilon + u.ftrl_l2;
    for (size_t i = 0; i < count; i++, gradients += width) {
        float *restrict weights = rows[i];
        float *restrict zs = rows[i] + u.stride;
        float *restrict squares = rows[i] + 2 * u.stride;
        for (size_t j = 0; j < width; j++) {
            float old = weights[j];
            float gradient = gradients[j] * u.gradient_scale + u.l2 * old;
            float start = old == 0 ? 0 : -old * floor - copysignf(u.ftrl_l1, old);
            float z = squares[j] == 0 ? start : zs[j];
            float before = sqrtf(squares[j]);
            squares[j] += gradient * gradient;
            float after = sqrtf(squares[j]);
            zs[j] = z = (z - (after - before) * old) * u.keep + u.rate * gradient;
            weights[j] =
                fabsf(z) <= u.ftrl_l1 ? 0 : (copysignf(u.ftrl_l1, z) - z) / (floor + after);
        }
    }
}

static void narrow(uint16_t *restrict to, const float *restrict from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        to[i] = (uint16_t)(rounded_bits(from[i]) >> 16);
    }
}

static void widen(float *restrict to, const uint16_t *restrict from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)from[i] << 16;
        memcpy(&to[i], &bits, sizeof bits);
    }
}

static void round_to_bf16(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = rounded_bits(values[i]) & 0xffff0000;
        memcpy(&values[i], &bits, sizeof bits);
    }
}

/* Eight at a time, which is one vector of 64-bit numbers. */
static void fill_uniform(float *values, size_t count, uint64_t seed, size_t first, float center,
                         float radius)
{
    enum {
        GROUP = 8
    };
    size_t done = 0;
    for (; done + GROUP <= count; done += GROUP) {
        float *group = values + done;
#pragma GCC unroll 1
        for (size_t i = 0; i < GROUP; i++) {
            group[i] = center + radius * random_signed_unit_at(seed, first + done + i);
        }
    }
    for (; done < count; done++) {
        values[done] = center + radius * random_signed_unit_at(seed, first + done);
    }
}

enum {
    DOT_LANES = 8,
    DOT_COLUMNS = 4,
    DOT_BAND_ROWS = 64
};

typedef float dot_lanes
    __attribute__((vector_size(DOT_LANES * sizeof(float)), aligned(4), may_alias));

/* `rows`, 1 or 2, is a constant. Past the last column it repeats that one. */
__attribute__((always_inline)) static inline void dot_tile(struct matrix y, struct matrix x,
                                                           struct matrix weights, size_t row,
                                                           size_t rows, size_t column)
{
    const float *inputs = x.values + row * x.stride;
    const float *own[DOT_COLUMNS];
    for (size_t c = 0; c < DOT_COLUMNS; c++) {
        own[c] = weights.values + MIN(column + c, y.columns - 1) * weights.stride;
    }
    dot_lanes sums[2][DOT_COLUMNS] = {{{0}}};
    size_t whole = x.columns - x.columns % DOT_LANES;
    for (size_t i = 0; i < whole; i += DOT_LANES) {
        for (size_t r = 0; r < rows; r++) {
            for (size_t c = 0; c < DOT_COLUMNS; c++) {
                sums[r][c] += *(const dot_lanes *)(inputs + r * x.stride + i) *
                              *(const dot_lanes *)(own[c] + i);
            }
        }
    }
    for (size_t r = 0; r < rows; r++) {
        for (size_t c = 0; c < DOT_COLUMNS; c++) {
            dot_lanes s = sums[r][c];
            float sum = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
            for (size_t i = 0; i < x.columns % DOT_LANES; i++) {
                sum += inputs[r * x.stride + whole + i] * own[c][whole + i];
            }
            y.values[(row + r) * y.stride + MIN(column + c, y.columns - 1)] = sum;
        }
    }
}

static void plain_dot_rows(struct matrix y, struct matrix x, struct matrix weights)
{
    for (size_t band = 0; band < y.rows; band += DOT_BAND_ROWS) {
        size_t end = MIN(band + DOT_BAND_ROWS, y.rows);
        for (size_t column = 0; column < y.columns; column += DOT_COLUMNS) {
            for (size_t row = band; row + 2 <= end; row += 2) {
                dot_tile(y, x, weights, row, 2, column);
            }
            if (end % 2) {
                dot_tile(y, x, weights, end - 1, 1, column);
            }
        }
    }
}
