/* The kernels of backend.h, on the GPU. */
#include "common/model/backend/cuda/reduce.cuh"

__device__ static size_t example_of_item(struct segments segments, size_t item)
{
    size_t e = 0;
    for (size_t end = segments.count; end - e > 1;) {
        size_t middle = (e + end) / 2;
        if (segment_start(segments, middle) <= item) {
            e = middle;
        } else {
            end = middle;
        }
    }
    return e;
}

#define KERNEL_CONTEXT backend_context *gpu
#define IN_KERNEL __device__
#define IN_PARALLEL true

#define EACH_ROW(rows, r, ...) each(gpu, rows, [=] __device__(size_t r) { __VA_ARGS__; })
#define EACH(rows, columns, r, c, ...) \
    each(gpu, rows, columns, [=] __device__(size_t r, size_t c) { __VA_ARGS__; })
#define EACH_ITEM(segments, columns, e, i, c, ...) \
    EACH((segments).items, columns, i, c, size_t e = example_of_item(segments, i); __VA_ARGS__)
#define EACH_ITEM_IN_ORDER(segments, columns, e, i, c, ...)                                \
    EACH((segments).count, columns, e, c,                                                  \
         for (size_t i = segment_start(segments, e), end = segment_start(segments, e + 1); \
              i < end; i++) { __VA_ARGS__; })

#include "common/model/backend/kernels.inc"

/* ---- Value by value ---- */

static void clear(backend_context *gpu, float *values, size_t count)
{
    each(gpu, count, [=] __device__(size_t i) { values[i] = 0; });
}

static void copy(backend_context *gpu, matrix to, matrix from)
{
    each(gpu, to.rows, to.columns,
         [=] __device__(size_t r, size_t c) { at(to, r, c) = at(from, r, c); });
}

static void add(backend_context *gpu, matrix sum, matrix addend)
{
    each(gpu, sum.rows, sum.columns,
         [=] __device__(size_t r, size_t c) { at(sum, r, c) += at(addend, r, c); });
}

static void relu_backward(backend_context *gpu, matrix dy, matrix y)
{
    each(gpu, y.rows, y.columns,
         [=] __device__(size_t r, size_t c) { at(dy, r, c) = at(y, r, c) > 0 ? at(dy, r, c) : 0; });
}

static void dropout(backend_context *gpu, matrix x, struct dropout_mask mask)
{
    each(gpu, x.rows * x.columns, [=] __device__(size_t i) {
        uint32_t draw = (uint16_t)(random_at(mask.seed, i / 4) >> 16 * (i % 4));
        x.values[i] *= draw >= mask.threshold ? mask.scale : 0;
    });
}

/* ---- Linear layers ---- */

/* A factor of a product, as cuBLAS is given it. */
struct factor {
    const void *values;
    size_t stride;
};

/* Tensor cores want rows of whole 16 bytes. */
static size_t bf16_stride(matrix x)
{
    return (x.columns + 7) / 8 * 8;
}

static factor narrow(backend_context *gpu, uint16_t *to, matrix x)
{
    size_t stride = bf16_stride(x);
    each(gpu, x.rows, x.columns, [=] __device__(size_t r, size_t c) {
        to[r * stride + c] = (uint16_t)(rounded_bits(at(x, r, c)) >> 16);
    });
    return {to, stride};
}

/* cuBLAS reads a row-major matrix as its transpose, so it is asked for c' = b' * a'. As on the CPU,
 * a layer of one output stays in fp32. */
static void multiply(backend_context *gpu, affine layer, matrix c, matrix a,
                     cublasOperation_t a_turn, matrix b, cublasOperation_t b_turn)
{
    bool bf16 = gpu->work.bf16 && layer.weight.rows > 1;
    factor left = {a.values, a.stride};
    factor right = {b.values, b.stride};
    size_t a_values = a.rows * bf16_stride(a);
    uint16_t *halves = bf16 ? (uint16_t *)context_scratch(
                                  gpu, (a_values + b.rows * bf16_stride(b)) * sizeof(uint16_t))
                            : nullptr;
    if (halves) {
        left = narrow(gpu, halves, a);
        right = narrow(gpu, halves + a_values, b);
    }
    cudaDataType type = bf16 ? CUDA_R_16BF : CUDA_R_32F;
    const float one = 1;
    const float zero = 0;
    if (!gpu->failed) {
        context_check_blas(gpu,
                           cublasGemmEx(gpu->blas, b_turn, a_turn, (int)c.columns, (int)c.rows,
                                        (int)(a_turn == CUBLAS_OP_N ? a.columns : a.rows), &one,
                                        right.values, type, (int)right.stride, left.values, type,
                                        (int)left.stride, &zero, c.values, CUDA_R_32F,
                                        (int)c.stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                           "a matrix product");
    }
}

static void linear_forward(backend_context *gpu, matrix y, matrix x, affine layer, bool relu)
{
    multiply(gpu, layer, y, x, CUBLAS_OP_N, layer.weight, CUBLAS_OP_T);
    each(gpu, layer.bias ? y.rows : 0, y.columns, [=] __device__(size_t r, size_t c) {
        float value = at(y, r, c) + layer.bias[c];
        at(y, r, c) = relu && value < 0 ? 0 : value;
    });
}

static void sum_columns(backend_context *gpu, float *sums, matrix x)
{
    reduce_columns<sum_of>(gpu, x.rows, x.columns, value_in{x},
                           [=] __device__(size_t c, float sum) { sums[c] = sum; });
}

static void linear_backward(backend_context *gpu, matrix dx, affine gradients, matrix dy, matrix x,
                            affine layer, bool x_is_relu)
{
    if (gradients.bias) {
        sum_columns(gpu, gradients.bias, dy);
    }
    multiply(gpu, layer, gradients.weight, dy, CUBLAS_OP_T, x, CUBLAS_OP_N);
    if (dx.values) {
        multiply(gpu, layer, dx, dy, CUBLAS_OP_N, layer.weight, CUBLAS_OP_N);
    }
    if (dx.values && x_is_relu) {
        relu_backward(gpu, dx, x);
    }
}

/* ---- Batch normalisation ---- */

/* One example has no variance, so it leaves the running one as it is. */
static void measure_batch(backend_context *gpu, matrix x, normaliser layer, normaliser batch,
                          float *inverses, float factor)
{
    float count = (float)x.rows;
    reduce_columns<sum_of>(gpu, x.rows, x.columns, value_in{x},
                           [=] __device__(size_t c, float sum) { batch.mean[c] = sum / count; });
    auto square = [=] __device__(size_t r, size_t c) {
        float deviation = at(x, r, c) - batch.mean[c];
        return deviation * deviation;
    };
    reduce_columns<sum_of>(gpu, x.rows, x.columns, square, [=] __device__(size_t c, float squares) {
        inverses[c] = 1 / sqrtf(squares / count + NORM_EPSILON);
        batch.variance[c] = factor * (count > 1 ? squares / (count - 1) : layer.variance[c]);
    });
}

static void norm_forward(backend_context *gpu, matrix y, matrix x, normaliser layer,
                         normaliser batch, float *inverses, float factor, bool relu)
{
    if (batch.mean) {
        measure_batch(gpu, x, layer, batch, inverses, factor);
    } else {
        each(gpu, x.columns, [=] __device__(size_t c) {
            inverses[c] = 1 / sqrtf(layer.variance[c] + NORM_EPSILON);
        });
    }
    const float *mean = batch.mean ? batch.mean : layer.mean;
    each(gpu, x.rows, x.columns, [=] __device__(size_t r, size_t c) {
        at(x, r, c) = (at(x, r, c) - mean[c]) * inverses[c];
        float value = at(x, r, c) * layer.scale[c] + layer.shift[c];
        at(y, r, c) = relu && value < 0 ? 0 : value;
    });
    each(gpu, batch.mean ? x.columns : 0, [=] __device__(size_t c) { batch.mean[c] *= factor; });
}

static void norm_backward(backend_context *gpu, matrix dx, matrix deltas, matrix x,
                          normaliser layer, normaliser gradients, const float *inverses)
{
    sum_columns(gpu, gradients.shift, deltas);
    reduce_columns<sum_of>(
        gpu, x.rows, x.columns,
        [=] __device__(size_t r, size_t c) { return at(deltas, r, c) * at(x, r, c); },
        [=] __device__(size_t c, float sum) { gradients.scale[c] = sum; });
    each(gpu, x.rows, x.columns, [=] __device__(size_t r, size_t c) {
        float common = (gradients.shift[c] + at(x, r, c) * gradients.scale[c]) / (float)x.rows;
        at(dx, r, c) = (at(deltas, r, c) - common) * layer.scale[c] * inverses[c];
    });
}

/* ---- Embeddings ---- */

/* Each `width` columns of y get the sum over the next `cells` cells, from slot `first`. */
static void sum_rows(backend_context *gpu, matrix y, const float *rows, id_group ids, size_t first,
                     size_t width, size_t cells)
{
    each(gpu, y.rows, y.columns, [=] __device__(size_t e, size_t c) {
        size_t cell = e * ids.slots + first + c / width;
        float sum = 0;
        for (size_t i = id_group_cell(&ids, cell), end = id_group_cell(&ids, cell + cells); i < end;
             i++) {
            sum += id_group_value(&ids, i) * rows[ids.index.items[i] * width + c % width];
        }
        at(y, e, c) = sum;
    });
}

/* The reverse: adds delta(e, slot, place, c) of each id in the slots to its key's gradient. `slot`
 * counts from their first, and `place` is the id's position among the keys. */
template <class Delta>
void sum_deltas(backend_context *gpu, float *row_gradients, struct slots slots, size_t width,
                Delta delta)
{
    const uint32_t *index = slots.ids->index.items;
    uint32_t all = (uint32_t)slots.ids->slots;
    size_t first = slots.first;
    size_t together = slots.count == all ? all : 1;
    for (size_t slot = first; slot < first + slots.count; slot += together) {
        occurrences sorted = context_occurrences(gpu, {slots.ids, slot, together});
        reduce_runs<sum_of>(
            gpu, sorted.count, width,
            [=] __device__(size_t i) { return index[sorted.items[i].place]; },
            [=] __device__(size_t i, size_t c) {
                occurrence id = sorted.items[i];
                return delta(id.cell / all, id.cell % all - first, id.place, c);
            },
            [=] __device__(size_t key, size_t c, float sum) {
                row_gradients[key * width + c] += sum;
            });
    }
}

static void embed_forward(backend_context *gpu, matrix y, const float *rows, struct slots slots)
{
    sum_rows(gpu, y, rows, *slots.ids, slots.first, y.columns / slots.count, 1);
}

static void embed_backward(backend_context *gpu, float *row_gradients, matrix dy,
                           struct slots slots)
{
    id_group ids = *slots.ids;
    size_t width = dy.columns / slots.count;
    sum_deltas(gpu, row_gradients, slots, width,
               [=] __device__(size_t e, size_t slot, size_t place, size_t c) {
                   return id_group_value(&ids, place) * at(dy, e, slot * width + c);
               });
}

static void items_backward(backend_context *gpu, float *row_gradients, matrix dy,
                           struct slots slots, struct segments segments)
{
    id_group ids = *slots.ids;
    size_t slot = slots.first;
    sum_deltas(gpu, row_gradients, slots, dy.columns,
               [=] __device__(size_t e, size_t, size_t place, size_t c) {
                   size_t position = place - id_group_cell(&ids, e * ids.slots + slot);
                   return at(dy, segment_start(segments, e) + position, c);
               });
}

static void pool_forward(backend_context *gpu, matrix y, const float *rows, const id_group *ids)
{
    sum_rows(gpu, y, rows, *ids, 0, y.columns, ids->slots);
}

static void pool_backward(backend_context *gpu, float *row_gradients, matrix dy,
                          const id_group *group)
{
    id_group ids = *group;
    sum_deltas(gpu, row_gradients, {group, 0, ids.slots}, dy.columns,
               [=] __device__(size_t e, size_t, size_t place, size_t c) {
                   return id_group_value(&ids, place) * at(dy, e, c);
               });
}

/* ---- Interactions ---- */

static void fm_forward(backend_context *gpu, matrix y, matrix sums, matrix scratch, matrix x)
{
    each(gpu, x.rows, sums.columns, [=] __device__(size_t e, size_t j) {
        float sum = 0;
        float squares = 0;
        for (size_t c = j; c < x.columns; c += sums.columns) {
            sum += at(x, e, c);
            squares += at(x, e, c) * at(x, e, c);
        }
        at(sums, e, j) = sum;
        at(scratch, e, j) = sum * sum - squares;
    });
    each(gpu, y.rows, [=] __device__(size_t e) {
        float twice = 0;
        for (size_t j = 0; j < sums.columns; j++) {
            twice += at(scratch, e, j);
        }
        y.values[e] = 0.5F * twice;
    });
}

static void fm_backward(backend_context *gpu, matrix dx, matrix dy, matrix sums, matrix x)
{
    each(gpu, x.rows, x.columns, [=] __device__(size_t e, size_t c) {
        at(dx, e, c) += dy.values[e] * (at(sums, e, c % sums.columns) - at(x, e, c));
    });
}

static void id_fm_forward(backend_context *gpu, matrix y, matrix sums, const float *rows,
                          const id_group *group)
{
    id_group ids = *group;
    each(gpu, y.rows, [=] __device__(size_t e) {
        float twice = 0;
        for (size_t i = id_group_start(&ids, e), end = id_group_start(&ids, e + 1); i < end; i++) {
            for (size_t c = 0; c < sums.columns; c++) {
                float own = id_group_value(&ids, i) * rows[ids.index.items[i] * sums.columns + c];
                twice += own * (at(sums, e, c) - own);
            }
        }
        y.values[e] = 0.5F * twice;
    });
}

static void id_fm_backward(backend_context *gpu, float *row_gradients, matrix dy, matrix sums,
                           const float *rows, const id_group *group)
{
    id_group ids = *group;
    sum_deltas(gpu, row_gradients, {group, 0, ids.slots}, sums.columns,
               [=] __device__(size_t e, size_t, size_t place, size_t c) {
                   float value = id_group_value(&ids, place);
                   float own = value * rows[ids.index.items[place] * sums.columns + c];
                   return dy.values[e] * value * (at(sums, e, c) - own);
               });
}

/* Where the product of two different vectors is. */
__device__ static size_t pair_of(size_t a, size_t b)
{
    return a > b ? a * (a - 1) / 2 + b : b * (b - 1) / 2 + a;
}

static void dots_forward(backend_context *gpu, matrix y, matrix x, size_t width)
{
    size_t vectors = x.columns / width;
    each(gpu, x.rows, vectors * vectors, [=] __device__(size_t e, size_t pair) {
        size_t a = pair / vectors;
        size_t b = pair % vectors;
        if (b < a) {
            float sum = 0;
            for (size_t c = 0; c < width; c++) {
                sum += at(x, e, a * width + c) * at(x, e, b * width + c);
            }
            at(y, e, pair_of(a, b)) = sum;
        }
    });
}

static void dots_backward(backend_context *gpu, matrix dx, matrix dy, matrix x, size_t width)
{
    each(gpu, x.rows, x.columns, [=] __device__(size_t e, size_t c) {
        float sum = 0;
        for (size_t b = 0; b < x.columns / width; b++) {
            sum += b == c / width
                       ? 0
                       : at(dy, e, pair_of(c / width, b)) * at(x, e, b * width + c % width);
        }
        at(dx, e, c) = sum;
    });
}

/* ---- Losses ---- */

/* Corrects each score for its item's frequency, and masks the repeats of the right item. */
static void correct_scores(backend_context *gpu, matrix scores, float *log_frequencies,
                           matrix frequencies, id_group ids, size_t slot)
{
    size_t count = scores.rows;
    auto same_id = [=] __device__(size_t other, size_t e) {
        return id_in(&ids, other, slot) == id_in(&ids, e, slot) ? 1.0F : 0.0F;
    };
    reduce_columns<sum_of>(gpu, count, count, same_id, [=] __device__(size_t e, float repeats) {
        log_frequencies[e] = log_frequency(at(frequencies, e, 0), repeats, count);
    });
    each(gpu, count, count, [=] __device__(size_t e, size_t other) {
        bool repeats = other != e && same_id(other, e) > 0;
        at(scores, e, other) = repeats ? -INFINITY : at(scores, e, other) - log_frequencies[other];
    });
}

/* `shifts` holds each row's largest score, and then the logarithm of its exponentials' sum. */
static void retrieval_loss(backend_context *gpu, matrix scores, matrix dfrequencies, float *shifts,
                           matrix frequencies, struct slots slot, loss_terms terms)
{
    size_t count = scores.rows;
    correct_scores(gpu, scores, shifts, frequencies, *slot.ids, slot.first);
    reduce_columns<larger_of>(
        gpu, count, count, [=] __device__(size_t other, size_t e) { return at(scores, e, other); },
        [=] __device__(size_t e, float largest) { shifts[e] = largest; });
    auto share = [=] __device__(size_t other, size_t e) {
        return expf(at(scores, e, other) - shifts[e]);
    };
    reduce_columns<sum_of>(gpu, count, count, share, [=] __device__(size_t e, float total) {
        double log_total = shifts[e] + log((double)total);
        terms.losses[e] += weight_of(terms, e) * (log_total - at(scores, e, e));
        shifts[e] = (float)log_total;
        at(dfrequencies, e, 0) = (float)-terms.example_share;
    });
    each(gpu, count, count, [=] __device__(size_t e, size_t other) {
        float factor = (float)(terms.example_share * weight_of(terms, e));
        at(scores, e, other) = factor * (share(other, e) - (other == e ? 1.0F : 0.0F));
    });
}

extern "C" const struct backend BACKEND_CUDA = {
    .create = context_create,
    .destroy = context_destroy,
    .begin = context_begin,
    .finish = context_finish,
    BACKEND_KERNELS,
};
