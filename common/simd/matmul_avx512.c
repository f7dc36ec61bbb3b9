/* One design serves both precisions. A "unit" is 32 bits of the dimension that is summed over: one
 * float, or two neighbouring bfloat16s. b is packed into panels of up to 64 columns, a block at a
 * time, which stays in the L2 cache. A tile of 6 rows of c by one panel stays in registers, while
 * a's units are broadcast against the panel's. */
#include "common/simd/matmul.h"

#include <immintrin.h>
#include <sys/param.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

enum {
    LANES = 16,
    TILE_ROWS = 6,
    PANEL_VECTORS_MAX = 4,
    PANEL_COLUMNS_MAX = PANEL_VECTORS_MAX * LANES,
    BLOCK_ROWS = 96,
    BLOCK_COLUMNS = 512,
    BLOCK_UNITS = 512,
    BLOCK_UNITS_TRANSPOSED = 256,
    GROUP_ROWS = 2 * TILE_ROWS,
    PREFETCH_UNITS = 8,
};

_Static_assert(BLOCK_UNITS *(BLOCK_COLUMNS + BLOCK_ROWS) <= MATMUL_SCRATCH_VALUES, "no room");

/* A part of one dimension. */
struct part {
    size_t first;
    size_t count;
};

INLINE __mmask16 first_lanes(size_t count)
{
    return (__mmask16)((1U << MIN(count, LANES)) - 1);
}

/* Zeros stand for what lies beyond the matrix. */
INLINE __m512 load(struct matrix m, size_t row, size_t column)
{
    if (__builtin_expect(row < m.rows && column + LANES <= m.columns, 1)) {
        return _mm512_loadu_ps(m.values + row * m.stride + column);
    }
    if (row >= m.rows || column >= m.columns) {
        return _mm512_setzero_ps();
    }
    return _mm512_maskz_loadu_ps(first_lanes(m.columns - column),
                                 m.values + row * m.stride + column);
}

/* 16 units of a row. */
INLINE __m512 units_along(struct matrix m, size_t row, size_t unit, bool bf16)
{
    return bf16
               ? (__m512)_mm512_cvtne2ps_pbh(load(m, row, 2 * unit + LANES), load(m, row, 2 * unit))
               : load(m, row, unit);
}

/* One unit of each of 16 columns. */
INLINE __m512 units_across(struct matrix m, size_t unit, size_t column, bool bf16)
{
    if (!bf16) {
        return load(m, unit, column);
    }
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i interleave = _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x10001)),
                                          _mm512_set1_epi32(LANES << 16));
    __m512bh halves = _mm512_cvtne2ps_pbh(load(m, 2 * unit + 1, column), load(m, 2 * unit, column));
    return (__m512)_mm512_permutexvar_epi16(interleave, (__m512i)halves);
}

/* Four perfect shuffles of the rows move each value to its mirror place. */
INLINE void transpose(__m512 rows[LANES])
{
    __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
    UNROLL
    for (size_t round = 0; round < 4; round++) {
        __m512 next[LANES];
        UNROLL
        for (size_t i = 0; i < LANES / 2; i++) {
            next[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + LANES / 2]);
            next[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + LANES / 2]);
        }
        UNROLL
        for (size_t i = 0; i < LANES; i++) {
            rows[i] = next[i];
        }
    }
}

INLINE void prefetch_units(struct matrix m, size_t unit, struct part columns, bool bf16)
{
    size_t rows = bf16 ? 2 : 1;
    for (size_t row = unit * rows; row < MIN((unit + 1) * rows, m.rows); row++) {
        for (size_t c = 0; c < columns.count + LANES - 1; c += LANES) {
            __builtin_prefetch(m.values + row * m.stride + columns.first + c);
        }
    }
}

/* Lays the units of some columns in rows that are `stride` apart. */
INLINE void pack_across(float *to, size_t stride, struct matrix m, struct part units,
                        struct part columns, bool bf16)
{
    for (size_t u = 0; u < units.count; u++) {
        prefetch_units(m, units.first + u + PREFETCH_UNITS, columns, bf16);
        for (size_t c = 0; c < columns.count; c += LANES) {
            _mm512_store_ps(to + u * stride + c,
                            units_across(m, units.first + u, columns.first + c, bf16));
        }
    }
}

/* The same, from a matrix that is transposed. */
INLINE void pack_transposing(float *to, size_t stride, struct matrix m, struct part units,
                             struct part columns, bool bf16)
{
    for (size_t c = 0; c < columns.count; c += LANES) {
        for (size_t u = 0; u < units.count; u += LANES) {
            __m512 square[LANES];
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                square[i] = units_along(m, columns.first + c + i, units.first + u, bf16);
            }
            transpose(square);
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                _mm512_store_ps(to + (u + i) * stride + c, square[i]);
            }
        }
    }
}

/* A block of a. Its rows are in groups of GROUP_ROWS, and these are the distances in `values`. */
struct operand {
    const float *values;
    size_t group_step;
    size_t row_step;
    size_t unit_step;
};

INLINE struct operand pack_a(float *to, const struct product *product, struct part rows,
                             struct part units, bool bf16)
{
    struct matrix a = product->a;
    if (product->a_orientation == TRANSPOSED) {
        /* Each store runs over into the place of the next. */
        size_t group_step = units.count * GROUP_ROWS + LANES;
        for (size_t u = 0; u < units.count; u++) {
            prefetch_units(a, units.first + u + PREFETCH_UNITS, rows, bf16);
            float *group = to + u * GROUP_ROWS;
            for (size_t r = 0; r < rows.count; r += GROUP_ROWS, group += group_step) {
                _mm512_storeu_ps(group, units_across(a, units.first + u, rows.first + r, bf16));
            }
        }
        return (struct operand){to, group_step, 1, GROUP_ROWS};
    }
    if (!bf16) {
        return (struct operand){a.values + rows.first * a.stride + units.first,
                                GROUP_ROWS * a.stride, a.stride, 1};
    }
    size_t stride = roundup(units.count, (size_t)LANES);
    for (size_t r = 0; r < rows.count; r++) {
        for (size_t u = 0; u < units.count; u += LANES) {
            _mm512_store_ps(to + r * stride + u,
                            units_along(a, rows.first + r, units.first + u, bf16));
        }
    }
    return (struct operand){to, GROUP_ROWS * stride, stride, 1};
}

/* What one panel does to a block of c's rows. */
struct sweep {
    const struct product *product;
    struct operand a;
    const float *panel;
    struct part rows;
    struct part columns;
    size_t units;
    bool continues; /* c holds the sum over earlier units */
    bool finishes;
};

INLINE void store_sum(const struct sweep *sweep, size_t row, size_t column, __m512 sum)
{
    const struct product *product = sweep->product;
    __mmask16 lanes = first_lanes(product->c.columns - column);
    size_t at = row * product->c.stride + column;
    if (sweep->continues) {
        sum += _mm512_maskz_loadu_ps(lanes, product->c.values + at);
    }
    if (sweep->finishes && product->bias) {
        sum += _mm512_maskz_loadu_ps(lanes, product->bias + column);
    }
    if (sweep->finishes && product->relu) {
        sum = _mm512_max_ps(_mm512_setzero_ps(), sum);
    }
    if (sweep->finishes && product->gate) {
        __m512 gate = _mm512_maskz_loadu_ps(lanes, product->gate + at);
        sum = _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(_mm512_setzero_ps(), gate, _CMP_LT_OQ), sum);
    }
    _mm512_mask_storeu_ps(product->c.values + at, lanes, sum);
}

INLINE void prefetch_tile(const struct sweep *sweep, size_t top, size_t rows, size_t vectors)
{
    const struct product *product = sweep->product;
    for (size_t r = 0; r < rows; r++) {
        size_t at = (sweep->rows.first + top + r) * product->c.stride + sweep->columns.first;
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            __builtin_prefetch(product->c.values + at + v * LANES, 1);
            if (product->gate) {
                __builtin_prefetch(product->gate + at + v * LANES);
            }
        }
    }
}

/* A short last tile computes its last row again, and stores it once. */
INLINE void multiply_tile(const struct sweep *sweep, size_t top, size_t vectors, bool bf16)
{
    size_t rows = MIN(sweep->rows.count - top, TILE_ROWS);
    const float *a[TILE_ROWS];
    __m512 sums[TILE_ROWS][PANEL_VECTORS_MAX] = {0};
    UNROLL
    for (size_t r = 0; r < TILE_ROWS; r++) {
        a[r] = sweep->a.values + top / GROUP_ROWS * sweep->a.group_step +
               (top % GROUP_ROWS + MIN(r, rows - 1)) * sweep->a.row_step;
    }
    prefetch_tile(sweep, top, rows, vectors);
    const float *b = sweep->panel;
    const float *end = b + sweep->units * vectors * LANES;
    for (size_t at = 0, step = sweep->a.unit_step; b < end; at += step, b += vectors * LANES) {
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++) {
            __m512 unit = _mm512_set1_ps(a[r][at]);
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                __m512 units = _mm512_load_ps(b + v * LANES);
                sums[r][v] = bf16 ? _mm512_dpbf16_ps(sums[r][v], (__m512bh)unit, (__m512bh)units)
                                  : _mm512_fmadd_ps(unit, units, sums[r][v]);
            }
        }
    }
    UNROLL
    for (size_t r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            if (r < rows) {
                store_sum(sweep, sweep->rows.first + top + r, sweep->columns.first + v * LANES,
                          sums[r][v]);
            }
        }
    }
}

INLINE void run_sweep(const struct sweep *shared, bool bf16)
{
    /* Copies, which no store to c can be taken to change. */
    struct product product = *shared->product;
    struct sweep sweep = *shared;
    sweep.product = &product;
    size_t vectors = howmany(sweep.columns.count, LANES);
    for (size_t top = 0; top < sweep.rows.count; top += TILE_ROWS) {
        if (vectors == 4) {
            multiply_tile(&sweep, top, 4, bf16);
        } else if (vectors == 3) {
            multiply_tile(&sweep, top, 3, bf16);
        } else if (vectors == 2) {
            multiply_tile(&sweep, top, 2, bf16);
        } else {
            multiply_tile(&sweep, top, 1, bf16);
        }
    }
}

static __attribute__((noinline)) void sweep_fp32(const struct sweep *sweep)
{
    run_sweep(sweep, false);
}

static __attribute__((noinline)) void sweep_bf16(const struct sweep *sweep)
{
    run_sweep(sweep, true);
}

/* The part of `whole` that starts `done` into it. Parts are even, and multiples of the lanes. */
INLINE struct part next_part(struct part whole, size_t done, size_t most)
{
    size_t left = whole.count - done;
    size_t share = left ? roundup(howmany(left, howmany(left, most)), (size_t)LANES) : 0;
    return (struct part){whole.first + done, MIN(left, share)};
}

#define EACH_SHARE(share, whole, most)                                     \
    for (struct part share = next_part(whole, 0, most); (share).count > 0; \
         (share) = next_part(whole, (share).first + (share).count - (whole).first, most))

INLINE void multiply_block(const struct product *product, struct part columns, struct part units,
                           size_t all_units, float *scratch, bool bf16)
{
    size_t depth = roundup(units.count, (size_t)LANES);
    EACH_SHARE (panel, columns, PANEL_COLUMNS_MAX) {
        float *to = scratch + (panel.first - columns.first) * depth;
        size_t stride = roundup(panel.count, (size_t)LANES);
        if (product->b_orientation == PLAIN) {
            pack_across(to, stride, product->b, units, panel, bf16);
        } else {
            pack_transposing(to, stride, product->b, units, panel, bf16);
        }
    }
    float *a_scratch = scratch + roundup(columns.count, (size_t)LANES) * depth;
    for (size_t top = 0; top < product->c.rows; top += BLOCK_ROWS) {
        struct part rows = {top, MIN(product->c.rows - top, BLOCK_ROWS)};
        struct sweep sweep = {product,
                              pack_a(a_scratch, product, rows, units, bf16),
                              .rows = rows,
                              .units = units.count,
                              .continues = units.first > 0,
                              .finishes = units.first + units.count == all_units};
        EACH_SHARE (panel, columns, PANEL_COLUMNS_MAX) {
            sweep.columns = panel;
            sweep.panel = scratch + (panel.first - columns.first) * depth;
            (bf16 ? sweep_bf16 : sweep_fp32)(&sweep);
        }
    }
}

INLINE void multiply(const struct product *product, float *scratch, bool bf16)
{
    bool plain = product->a_orientation == PLAIN;
    size_t depth = plain ? product->a.columns : product->a.rows;
    struct part all_units = {0, bf16 ? howmany(depth, 2) : depth};
    struct part all_columns = {0, product->c.columns};
    EACH_SHARE (columns, all_columns, BLOCK_COLUMNS) {
        EACH_SHARE (units, all_units, plain ? BLOCK_UNITS : BLOCK_UNITS_TRANSPOSED) {
            multiply_block(product, columns, units, all_units.count, scratch, bf16);
        }
    }
}

/* A layer of one output makes products that would leave most of a tile empty. This is c = a * b for
 * a plain a and a b that is one transposed row. */
static void multiply_by_row(const struct product *product)
{
    struct matrix a = product->a;
    struct matrix b = product->b;
    struct sweep sweep = {product, .finishes = true};
    for (size_t r = 0; r < a.rows; r++) {
        __m512 sums = _mm512_setzero_ps();
        for (size_t k = 0; k < a.columns; k += LANES) {
            sums = _mm512_fmadd_ps(load(a, r, k), load(b, 0, k), sums);
        }
        store_sum(&sweep, r, 0, _mm512_set1_ps(_mm512_reduce_add_ps(sums)));
    }
}

/* And this for an a that is one transposed column, and a plain b. */
static void multiply_column(const struct product *product)
{
    struct matrix b = product->b;
    for (size_t top = 0; top < b.rows; top += LANES) {
        struct sweep sweep = {product, .continues = top > 0, .finishes = top + LANES >= b.rows};
        for (size_t c = 0; c < b.columns; c += LANES) {
            __m512 sums = _mm512_setzero_ps();
            for (size_t k = top; k < MIN(top + LANES, b.rows); k++) {
                sums = _mm512_fmadd_ps(_mm512_set1_ps(product->a.values[k * product->a.stride]),
                                       load(b, k, c), sums);
            }
            store_sum(&sweep, 0, c, sums);
        }
    }
}

void matmul_avx512_fp32(const struct product *product, float *scratch)
{
    bool a_is_plain = product->a_orientation == PLAIN;
    bool b_is_plain = product->b_orientation == PLAIN;
    if (product->c.columns == 1 && a_is_plain && !b_is_plain) {
        multiply_by_row(product);
    } else if (product->c.rows == 1 && !a_is_plain && b_is_plain) {
        multiply_column(product);
    } else {
        multiply(product, scratch, false);
    }
}

void matmul_avx512_bf16(const struct product *product, float *scratch)
{
    multiply(product, scratch, true);
}
