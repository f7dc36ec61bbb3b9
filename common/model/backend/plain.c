#include "common/model/backend/plain.h"

#include <math.h>
#include <string.h>

#include "common/base/random.h"

static float *row_of(struct matrix matrix, size_t r)
{
    return matrix.values + r * matrix.stride;
}

void plain_multiply_add(struct matrix out, struct matrix a, struct matrix b, struct matrix c)
{
    for (size_t r = 0; r < out.rows; r++) {
        float *to = row_of(out, r);
        const float *left = row_of(a, r);
        const float *right = row_of(b, r);
        const float *addend = c.values ? row_of(c, r) : NULL;
        for (size_t j = 0; j < out.columns; j++) {
            to[j] = addend ? left[j] * right[j] + addend[j] : left[j] * right[j];
        }
    }
}

void plain_dropout(struct matrix x, struct dropout dropout)
{
    enum {
        RUN = 256
    };
    size_t count = x.rows * x.columns;
    for (size_t done = 0; done < count; done += RUN) {
        uint16_t draws[RUN];
        for (size_t i = 0; i < RUN; i += 4) {
            uint64_t bits = random_at(dropout.seed, (done + i) / 4);
            memcpy(draws + i, &bits, sizeof bits);
        }
        float *values = x.values + done;
        for (size_t i = 0; i < RUN && i < count - done; i++) {
            values[i] *= (float)(draws[i] >= dropout.threshold) * dropout.scale;
        }
    }
}

/* Subtracts `mean` from every row, and sums the squares of what is left if `squares` is set. */
static void center(struct matrix x, const float *restrict mean, float *restrict squares)
{
    for (size_t r = 0; r < x.rows; r++) {
        float *row = row_of(x, r);
        for (size_t c = 0; c < x.columns; c++) {
            row[c] -= mean[c];
            if (squares) {
                squares[c] += row[c] * row[c];
            }
        }
    }
}

/* One example has no variance, so it leaves the running one as it is. */
static void center_on_batch(struct matrix x, struct normaliser layer, struct normaliser batch,
                            float *inverses, float factor)
{
    float count = (float)x.rows;
    simd->sum_columns(batch.mean, x);
    for (size_t c = 0; c < x.columns; c++) {
        batch.mean[c] /= count;
        batch.variance[c] = 0;
    }
    center(x, batch.mean, batch.variance);
    for (size_t c = 0; c < x.columns; c++) {
        inverses[c] = 1 / sqrtf(batch.variance[c] / count + NORM_EPSILON);
        batch.variance[c] =
            factor * (x.rows > 1 ? batch.variance[c] / (count - 1) : layer.variance[c]);
        batch.mean[c] *= factor;
    }
}

void plain_norm_forward(struct matrix y, struct matrix x, struct normaliser layer,
                        struct normaliser batch, float *inverses, float factor)
{
    if (batch.mean) {
        center_on_batch(x, layer, batch, inverses, factor);
    } else {
        center(x, layer.mean, NULL);
        for (size_t c = 0; c < x.columns; c++) {
            inverses[c] = 1 / sqrtf(layer.variance[c] + NORM_EPSILON);
        }
    }
    for (size_t r = 0; r < x.rows; r++) {
        float *restrict row = row_of(x, r);
        float *restrict out = row_of(y, r);
        for (size_t c = 0; c < x.columns; c++) {
            row[c] *= inverses[c];
            float value = row[c] * layer.scale[c] + layer.shift[c];
            out[c] = value < 0 ? 0 : value;
        }
    }
}

void plain_norm_backward(struct matrix deltas, struct matrix x, struct normaliser layer,
                         struct normaliser gradients, const float *inverses)
{
    simd->sum_columns(gradients.shift, deltas);
    memset(gradients.scale, 0, x.columns * sizeof(float));
    for (size_t r = 0; r < x.rows; r++) {
        for (size_t c = 0; c < x.columns; c++) {
            gradients.scale[c] += row_of(deltas, r)[c] * row_of(x, r)[c];
        }
    }
    float share = 1 / (float)x.rows;
    for (size_t r = 0; r < x.rows; r++) {
        float *restrict row = row_of(deltas, r);
        for (size_t c = 0; c < x.columns; c++) {
            float common = (gradients.shift[c] + row_of(x, r)[c] * gradients.scale[c]) * share;
            row[c] = (row[c] - common) * layer.scale[c] * inverses[c];
        }
    }
}

void plain_id_fm_forward(struct matrix y, struct matrix sums, const float *rows,
                         const struct id_group *ids)
{
    for (size_t e = 0; e < y.rows; e++) {
        float twice = 0;
        for (size_t i = id_group_start(ids, e); i < id_group_start(ids, e + 1); i++) {
            const float *row = rows + ids->index.items[i] * sums.columns;
            for (size_t c = 0; c < sums.columns; c++) {
                float own = ids->values.items[i] * row[c];
                twice += own * (row_of(sums, e)[c] - own);
            }
        }
        y.values[e] += 0.5F * twice;
    }
}

void plain_id_fm_backward(float *row_gradients, struct matrix dy, struct matrix sums,
                          const float *rows, const struct id_group *ids)
{
    for (size_t e = 0; e < dy.rows; e++) {
        for (size_t i = id_group_start(ids, e); i < id_group_start(ids, e + 1); i++) {
            size_t at = ids->index.items[i] * sums.columns;
            float value = ids->values.items[i];
            for (size_t c = 0; c < sums.columns; c++) {
                row_gradients[at + c] +=
                    dy.values[e] * value * (row_of(sums, e)[c] - value * rows[at + c]);
            }
        }
    }
}

/* Four sums at a time, which the compiler keeps in one vector. */
static inline float dot(const float *a, const float *b, size_t width)
{
    float sums[4] = {0};
    size_t done = 0;
    for (; done + 4 <= width; done += 4) {
        for (size_t i = 0; i < 4; i++) {
            sums[i] += a[done + i] * b[done + i];
        }
    }
    for (size_t i = 0; i < width % 4; i++) {
        sums[0] += a[done + i] * b[done + i];
    }
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

void plain_dots_forward(struct matrix y, struct matrix x, size_t width)
{
    for (size_t r = 0; r < x.rows; r++) {
        const float *vectors = row_of(x, r);
        float *out = row_of(y, r);
        for (size_t a = width; a < x.columns; a += width) {
            for (size_t b = 0; b < a; b += width) {
                *out++ = width == 8 ? dot(vectors + a, vectors + b, 8)
                                    : dot(vectors + a, vectors + b, width);
            }
        }
    }
}

static inline void add_scaled(float *restrict sum, const float *restrict addend, float factor,
                              size_t width)
{
    for (size_t c = 0; c < width; c++) {
        sum[c] += factor * addend[c];
    }
}

static inline void spread_dots(float *sums, const float *deltas, const float *vectors,
                               size_t columns, size_t width)
{
    memset(sums, 0, columns * sizeof(float));
    for (size_t a = width; a < columns; a += width) {
        for (size_t b = 0; b < a; b += width, deltas++) {
            add_scaled(sums + a, vectors + b, *deltas, width);
            add_scaled(sums + b, vectors + a, *deltas, width);
        }
    }
}

void plain_dots_backward(struct matrix dx, struct matrix dy, struct matrix x, size_t width)
{
    for (size_t r = 0; r < x.rows; r++) {
        if (width == 8) {
            spread_dots(row_of(dx, r), row_of(dy, r), row_of(x, r), x.columns, 8);
        } else {
            spread_dots(row_of(dx, r), row_of(dy, r), row_of(x, r), x.columns, width);
        }
    }
}
