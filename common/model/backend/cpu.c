/* The CPU back end: common/simd, and OpenBLAS for matrix products where that has none.
 *
 * It computes in place on the caller's batch, weights and gradients; a context holds only the
 * values and their deltas. Each sum is taken in a fixed order, so a pass gives the same bits on any
 * thread. Prediction avoids the matrix products, whose last bits depend on the kernels and the
 * batch's shape, so that an example scores the same in any batch and on any CPU. */
#include <string.h>

#include "common/base/random.h"
#include "common/model/backend/backend.h"
#include "common/model/backend/blas.h"
#include "common/model/backend/logistic.h"

struct backend_context {
    bool bf16;
    bool predicts;
    struct floats scratch;
    struct floats values;
    struct floats deltas;
    struct doubles losses;
};

static bool create(struct backend_context **context, struct error *error)
{
    *context = allocate(1, sizeof **context, error);
    return *context && ARRAY_RESERVE(&(*context)->scratch, MATMUL_SCRATCH_VALUES, error);
}

static bool begin(struct backend_context *context, const struct workload *work,
                  struct device_buffers *buffers, struct error *error)
{
    const struct batch *batch = work->batch;
    TRY(ARRAY_RESERVE(&context->values, work->value_count, error));
    TRY(ARRAY_RESERVE(&context->deltas, work->dense_gradient ? work->value_count : 0, error));
    TRY(ARRAY_RESERVE(&context->losses, batch->examples, error));
    memset(context->losses.items, 0, batch->examples * sizeof(double));
    context->bf16 = work->bf16;
    context->predicts = !work->dense_gradient;
    *buffers = (struct device_buffers){
        .values = context->values.items,
        .deltas = context->deltas.items,
        .weights = work->weights,
        .numbers = example_matrix(batch, batch->numbers.items, batch->numbers.count),
        .labels = example_matrix(batch, batch->labels.items, batch->labels.count),
        .example_weights = batch->weights.count ? batch->weights.items : NULL,
        .starts = work->starts.items,
        .dense_gradient = work->dense_gradient,
        .losses = context->losses.items};
    for (size_t t = 0; t < work->table_count; t++) {
        struct table_work *table = &work->tables[t];
        table->device_ids = &batch->groups[table->group];
        table->device_rows = batch->rows[t].items;
        table->device_gradients = table->gradients;
        if (table->gradients) {
            memset(table->gradients, 0, table->values * sizeof(float));
        }
    }
    return true;
}

static bool finish(struct backend_context *context, struct outcome *outcome, struct error *error)
{
    (void)error;
    *outcome = (struct outcome){context->values.items, context->losses.items};
    return true;
}

static void destroy(struct backend_context *context)
{
    free(context->scratch.items);
    free(context->values.items);
    free(context->deltas.items);
    free(context->losses.items);
    free(context);
}

/* The first parameter of a kernel that keeps nothing in its context. */
#define KERNEL_CONTEXT struct backend_context *context __attribute__((unused))
#define IN_KERNEL
#define IN_PARALLEL false

#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define EACH_ROW(rows, r, ...)                                   \
    for (size_t r = 0, row_count = (rows); r < row_count; r++) { \
        __VA_ARGS__;                                             \
    }
#define EACH(rows, columns, r, c, ...) \
    EACH_ROW(                          \
        rows, r, INDEPENDENT for (size_t c = 0; c < (columns); c++) { __VA_ARGS__; })
#define EACH_ITEM(segments, columns, e, i, c, ...)                                               \
    EACH_ROW((segments).count, e,                                                                \
             for (size_t i = segment_start(segments, e), end = segment_start(segments, (e) + 1); \
                  i < end; i++) {                                                                \
                 INDEPENDENT for (size_t c = 0; c < (columns); c++)                              \
                 {                                                                               \
                     __VA_ARGS__;                                                                \
                 }                                                                               \
             })
#define EACH_ITEM_IN_ORDER EACH_ITEM

#include "common/model/backend/kernels.inc"

/* ---- Value by value ---- */

static void clear(KERNEL_CONTEXT, float *values, size_t count)
{
    if (count > 0) {
        memset(values, 0, count * sizeof(float));
    }
}

/* Two matrices with no gaps between their rows are each one long row. */
static void join_rows(struct matrix *a, struct matrix *b)
{
    if (a->stride == a->columns && b->stride == a->columns) {
        a->columns *= a->rows;
        a->rows = MIN(a->rows, 1);
    }
}

static void copy(KERNEL_CONTEXT, struct matrix to, struct matrix from)
{
    join_rows(&to, &from);
    for (size_t r = 0; r < to.rows; r++) {
        memcpy(row_of(to, r), row_of(from, r), to.columns * sizeof(float));
    }
}

static void add_scaled(float *sum, const float *addend, size_t count, float factor)
{
    if (factor == 1 && count > 1) {
        simd->add(sum, addend, count);
    } else {
        add_times(sum, addend, count, factor);
    }
}

static void add(KERNEL_CONTEXT, struct matrix sum, struct matrix addend)
{
    join_rows(&sum, &addend);
    for (size_t r = 0; r < sum.rows; r++) {
        add_scaled(row_of(sum, r), row_of(addend, r), sum.columns, 1);
    }
}

static void sum_columns(KERNEL_CONTEXT, float *sums, struct matrix x)
{
    simd->sum_columns(sums, x);
}

static void dropout(KERNEL_CONTEXT, struct matrix x, struct dropout_mask mask)
{
    enum {
        RUN = 256
    };
    size_t count = x.rows * x.columns;
    for (size_t done = 0; done < count; done += RUN) {
        uint16_t draws[RUN];
        for (size_t i = 0; i < RUN; i += 4) {
            uint64_t bits = random_at(mask.seed, (done + i) / 4);
            memcpy(draws + i, &bits, sizeof bits);
        }
        float *values = x.values + done;
        for (size_t i = 0; i < RUN && i < count - done; i++) {
            values[i] *= (float)(draws[i] >= mask.threshold) * mask.scale;
        }
    }
}

/* ---- Linear layers ---- */

/* A layer of one output is bound by memory, so it gains nothing from bf16. */
static void multiply(struct backend_context *context, struct affine layer, struct product product)
{
    matmul_kernel *kernel = context->bf16 && layer.weight.rows > 1 ? matmul_find(true) : NULL;
    kernel = kernel ? kernel : matmul_find(false);
    if (kernel) {
        kernel(&product, context->scratch.items);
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

static void linear_forward(struct backend_context *context, struct matrix y, struct matrix x,
                           struct affine layer, bool relu)
{
    if (context->predicts) {
        simd->dot_rows(y, x, layer.weight);
        if (layer.bias) {
            simd->add_bias(y, layer.bias, relu);
        }
    } else {
        multiply(context, layer,
                 (struct product){.c = y,
                                  .a = x,
                                  .b = layer.weight,
                                  .b_orientation = TRANSPOSED,
                                  .bias = layer.bias,
                                  .relu = relu});
    }
}

static void linear_backward(struct backend_context *context, struct matrix dx,
                            struct affine gradients, struct matrix dy, struct matrix x,
                            struct affine layer, bool x_is_relu)
{
    if (gradients.bias) {
        simd->sum_columns(gradients.bias, dy);
    }
    multiply(context, layer,
             (struct product){.c = gradients.weight, .a = dy, .a_orientation = TRANSPOSED, .b = x});
    if (dx.values) {
        const float *gate = x_is_relu ? x.values : NULL;
        multiply(context, layer,
                 (struct product){.c = dx, .a = dy, .b = layer.weight, .gate = gate});
    }
}

static void relu_backward(KERNEL_CONTEXT, struct matrix dy, struct matrix y)
{
    simd->relu_backward(dy.values, y.values, y.rows * y.stride);
}

/* ---- Embeddings ---- */

static struct lookup lookup_for(struct matrix y, struct slots slots)
{
    return (struct lookup){slots.ids->index.items, slots.count, y.columns / slots.count};
}

static bool is_plain_lookup(struct slots slots)
{
    return slots.ids->ends.count == 0 && slots.count == slots.ids->slots;
}

static void embed_forward(struct backend_context *context, struct matrix y, const float *rows,
                          struct slots slots)
{
    const struct id_group *ids = slots.ids;
    struct lookup lookup = lookup_for(y, slots);
    if (is_plain_lookup(slots)) {
        simd->gather(y, rows, lookup);
        return;
    }
    for (size_t e = 0; e < y.rows; e++) {
        float *sums = row_of(y, e);
        size_t cell = e * ids->slots + slots.first;
        clear(context, sums, y.columns);
        for (size_t s = 0, i = id_group_cell(ids, cell); s < slots.count;
             s++, sums += lookup.width) {
            for (size_t end = id_group_cell(ids, cell + s + 1); i < end; i++) {
                add_scaled(sums, rows + lookup.index[i] * lookup.width, lookup.width,
                           id_group_value(ids, i));
            }
        }
    }
}

static void embed_backward(KERNEL_CONTEXT, float *row_gradients, struct matrix dy,
                           struct slots slots)
{
    const struct id_group *ids = slots.ids;
    struct lookup lookup = lookup_for(dy, slots);
    if (is_plain_lookup(slots)) {
        simd->scatter_add(row_gradients, dy, lookup);
        return;
    }
    for (size_t e = 0; e < dy.rows; e++) {
        const float *deltas = row_of(dy, e);
        size_t cell = e * ids->slots + slots.first;
        for (size_t s = 0, i = id_group_cell(ids, cell); s < slots.count;
             s++, deltas += lookup.width) {
            for (size_t end = id_group_cell(ids, cell + s + 1); i < end; i++) {
                add_scaled(row_gradients + lookup.index[i] * lookup.width, deltas, lookup.width,
                           id_group_value(ids, i));
            }
        }
    }
}

static void items_backward(KERNEL_CONTEXT, float *row_gradients, struct matrix dy,
                           struct slots slot, struct segments segments)
{
    const struct id_group *ids = slot.ids;
    for (size_t e = 0, i = 0; e < segments.count; e++) {
        const uint32_t *index = ids->index.items + id_group_cell(ids, e * ids->slots + slot.first);
        for (size_t end = segment_start(segments, e + 1); i < end; i++) {
            add_times(row_gradients + *index++ * dy.columns, row_of(dy, i), dy.columns, 1);
        }
    }
}

static void pool_forward(struct backend_context *context, struct matrix y, const float *rows,
                         const struct id_group *ids)
{
    const uint32_t *index = ids->index.items;
    for (size_t e = 0; e < y.rows; e++) {
        size_t first = id_group_start(ids, e);
        size_t end = id_group_start(ids, e + 1);
        float *sums = row_of(y, e);
        if (y.columns == 1) {
            float sum = 0;
            for (size_t i = first; i < end; i++) {
                sum += id_group_value(ids, i) * rows[index[i]];
            }
            *sums = sum;
            continue;
        }
        clear(context, sums, y.columns);
        for (size_t i = first; i < end; i++) {
            add_scaled(sums, rows + index[i] * y.columns, y.columns, id_group_value(ids, i));
        }
    }
}

static void pool_backward(KERNEL_CONTEXT, float *row_gradients, struct matrix dy,
                          const struct id_group *ids)
{
    const uint32_t *index = ids->index.items;
    for (size_t e = 0; e < dy.rows; e++) {
        const float *deltas = row_of(dy, e);
        for (size_t i = id_group_start(ids, e), end = id_group_start(ids, e + 1); i < end; i++) {
            if (dy.columns == 1) {
                row_gradients[index[i]] += id_group_value(ids, i) * *deltas;
            } else {
                add_scaled(row_gradients + index[i] * dy.columns, deltas, dy.columns,
                           id_group_value(ids, i));
            }
        }
    }
}

/* ---- Batch normalisation ---- */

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

static void norm_forward(KERNEL_CONTEXT, struct matrix y, struct matrix x, struct normaliser layer,
                         struct normaliser batch, float *inverses, float factor, bool relu)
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
            out[c] = relu && value < 0 ? 0 : value;
        }
    }
}

static void norm_backward(KERNEL_CONTEXT, struct matrix dx, struct matrix deltas, struct matrix x,
                          struct normaliser layer, struct normaliser gradients,
                          const float *inverses)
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
        float *restrict row = row_of(dx, r);
        for (size_t c = 0; c < x.columns; c++) {
            float common = (gradients.shift[c] + row_of(x, r)[c] * gradients.scale[c]) * share;
            row[c] = (row_of(deltas, r)[c] - common) * layer.scale[c] * inverses[c];
        }
    }
}

/* ---- Interactions ---- */

static void fm_forward(KERNEL_CONTEXT, struct matrix y, struct matrix sums, struct matrix scratch,
                       struct matrix x)
{
    simd->fm_forward(sums.values, scratch.values, x, sums.columns);
    for (size_t e = 0; e < y.rows; e++) {
        float twice = 0;
        for (size_t c = 0; c < sums.columns; c++) {
            twice += scratch.values[e * sums.columns + c];
        }
        y.values[e] = 0.5F * twice;
    }
}

static void fm_backward(KERNEL_CONTEXT, struct matrix dx, struct matrix dy, struct matrix sums,
                        struct matrix x)
{
    simd->fm_backward(dx.values, x, sums.values, dy.values, sums.columns);
}

static void id_fm_forward(KERNEL_CONTEXT, struct matrix y, struct matrix sums, const float *rows,
                          const struct id_group *ids)
{
    for (size_t e = 0; e < y.rows; e++) {
        float twice = 0;
        for (size_t i = id_group_start(ids, e); i < id_group_start(ids, e + 1); i++) {
            const float *row = rows + ids->index.items[i] * sums.columns;
            for (size_t c = 0; c < sums.columns; c++) {
                float own = id_group_value(ids, i) * row[c];
                twice += own * (row_of(sums, e)[c] - own);
            }
        }
        y.values[e] = 0.5F * twice;
    }
}

static void id_fm_backward(KERNEL_CONTEXT, float *row_gradients, struct matrix dy,
                           struct matrix sums, const float *rows, const struct id_group *ids)
{
    for (size_t e = 0; e < dy.rows; e++) {
        for (size_t i = id_group_start(ids, e); i < id_group_start(ids, e + 1); i++) {
            size_t at = ids->index.items[i] * sums.columns;
            float value = id_group_value(ids, i);
            for (size_t c = 0; c < sums.columns; c++) {
                row_gradients[at + c] +=
                    dy.values[e] * value * (row_of(sums, e)[c] - value * rows[at + c]);
            }
        }
    }
}

static void dots_forward(KERNEL_CONTEXT, struct matrix y, struct matrix x, size_t width)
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

static inline void spread_dots(float *sums, const float *deltas, const float *vectors,
                               size_t columns, size_t width)
{
    memset(sums, 0, columns * sizeof(float));
    for (size_t a = width; a < columns; a += width) {
        for (size_t b = 0; b < a; b += width, deltas++) {
            add_times(sums + a, vectors + b, width, *deltas);
            add_times(sums + b, vectors + a, width, *deltas);
        }
    }
}

static void dots_backward(KERNEL_CONTEXT, struct matrix dx, struct matrix dy, struct matrix x,
                          size_t width)
{
    for (size_t r = 0; r < x.rows; r++) {
        if (width == 8) {
            spread_dots(row_of(dx, r), row_of(dy, r), row_of(x, r), x.columns, 8);
        } else {
            spread_dots(row_of(dx, r), row_of(dy, r), row_of(x, r), x.columns, width);
        }
    }
}

/* ---- Losses ---- */

static void retrieval_loss(KERNEL_CONTEXT, struct matrix scores, struct matrix dfrequencies,
                           float *scratch, struct matrix frequencies, struct slots slots,
                           struct loss_terms terms)
{
    struct id_group ids = *slots.ids;
    size_t slot = slots.first;
    size_t count = scores.rows;
    for (size_t e = 0; e < count; e++) {
        size_t repeats = 0;
        for (size_t other = 0; other < count; other++) {
            repeats += id_in(&ids, other, slot) == id_in(&ids, e, slot);
        }
        scratch[e] = log_frequency(*row_of(frequencies, e), (float)repeats, count);
        *row_of(dfrequencies, e) = (float)-terms.example_share;
    }
    for (size_t e = 0; e < count; e++) {
        float *row = row_of(scores, e);
        for (size_t other = 0; other < count; other++) {
            bool repeats = other != e && id_in(&ids, other, slot) == id_in(&ids, e, slot);
            row[other] = repeats ? -INFINITY : row[other] - scratch[other];
        }
        double own = row[e];
        struct run run = run_of(scores, NO_SEGMENTS, e);
        terms.losses[e] += weight_of(terms, e) * (softmax_of(run, run) - own);
        row[e] -= 1;
        float factor = (float)(terms.example_share * weight_of(terms, e));
        for (size_t other = 0; other < count; other++) {
            row[other] *= factor;
        }
    }
}

const struct backend BACKEND_CPU = {
    .create = create,
    .begin = begin,
    .finish = finish,
    .destroy = destroy,
    BACKEND_KERNELS,
};

bool backend_cpu_select(const char *level, size_t threads, struct error *error)
{
    TRY(simd_select(level, error));
    return matmul_find(false) || blas_load(strcmp(level, "auto") != 0, threads, error);
}
