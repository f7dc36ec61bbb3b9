/* A matrix product, written once for every instruction set and precision. A "unit" is 32 bits of
 * the dimension that is summed over: one float, or two neighbouring bfloat16s. b is packed into
 * panels of a few vectors' width, a block at a time, which stays in the cache. A tile of 6 rows of
 * c by one panel stays in registers, while a's units are broadcast against the panel's.
 *
 * The including file has the operations on vectors, and defines:
 *   PANEL_VECTORS_MAX, 2 or 4
 *   BLOCK_UNITS                     the most that is summed at once, where a is plain
 *   multiply_add(a, b, sum)         for vectors of units
 *   UNIT_VALUES, 1 or 2; with 2, also pair_along(first, next) and pair_across(first, next), which
 *   make units of two vectors that lie side by side, or one above the other. */
#include <sys/param.h>

#include "common/simd/matmul.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

enum {
    TILE_ROWS = 6,
    PANEL_COLUMNS_MAX = PANEL_VECTORS_MAX * LANES,
    BLOCK_ROWS = 96,
    BLOCK_COLUMNS = 512,
    BLOCK_UNITS_TRANSPOSED = 256,
    GROUP_ROWS = LANES / TILE_ROWS * TILE_ROWS,
    PREFETCH_UNITS = 8,
    LINE_VALUES = 16
};

_Static_assert(BLOCK_UNITS *(BLOCK_COLUMNS + BLOCK_ROWS) <= MATMUL_SCRATCH_VALUES, "no room");

/* A part of one dimension. */
struct part {
    size_t first;
    size_t count;
};

/* Zeros stand for what lies beyond the matrix. */
INLINE vector load_at(struct matrix m, size_t row, size_t column)
{
    if (__builtin_expect(row < m.rows && column + LANES <= m.columns, 1)) {
        return load(m.values + row * m.stride + column, LANES);
    }
    if (row >= m.rows || column >= m.columns) {
        return splat(0);
    }
    return load(m.values + row * m.stride + column, m.columns - column);
}

/* A vector of a row's units. */
INLINE vector units_along(struct matrix m, size_t row, size_t unit)
{
#if UNIT_VALUES == 2
    return pair_along(load_at(m, row, 2 * unit), load_at(m, row, 2 * unit + LANES));
#else
    return load_at(m, row, unit);
#endif
}

/* One unit of each of a vector of columns. */
INLINE vector units_across(struct matrix m, size_t unit, size_t column)
{
#if UNIT_VALUES == 2
    return pair_across(load_at(m, 2 * unit, column), load_at(m, 2 * unit + 1, column));
#else
    return load_at(m, unit, column);
#endif
}

INLINE void prefetch_units(struct matrix m, size_t unit, struct part columns)
{
    for (size_t row = unit * UNIT_VALUES; row < MIN((unit + 1) * UNIT_VALUES, m.rows); row++) {
        for (size_t c = 0; c < columns.count + LINE_VALUES - 1; c += LINE_VALUES) {
            __builtin_prefetch(m.values + row * m.stride + columns.first + c);
        }
    }
}

/* Lays the units of some columns in rows that are `stride` apart. */
INLINE void pack_across(float *to, size_t stride, struct matrix m, struct part units,
                        struct part columns)
{
    for (size_t u = 0; u < units.count; u++) {
        prefetch_units(m, units.first + u + PREFETCH_UNITS, columns);
        for (size_t c = 0; c < columns.count; c += LANES) {
            store(to + u * stride + c, LANES, units_across(m, units.first + u, columns.first + c));
        }
    }
}

/* The same, from a matrix that is transposed. */
INLINE void pack_transposing(float *to, size_t stride, struct matrix m, struct part units,
                             struct part columns)
{
    for (size_t c = 0; c < columns.count; c += LANES) {
        for (size_t u = 0; u < units.count; u += LANES) {
            vector square[LANES];
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                square[i] = units_along(m, columns.first + c + i, units.first + u);
            }
            transpose(square);
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                store(to + (u + i) * stride + c, LANES, square[i]);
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
                             struct part units)
{
    struct matrix a = product->a;
    if (product->a_orientation == TRANSPOSED) {
        /* Each store runs over into the place of the next. */
        size_t group_step = units.count * GROUP_ROWS + LANES;
        for (size_t u = 0; u < units.count; u++) {
            prefetch_units(a, units.first + u + PREFETCH_UNITS, rows);
            float *group = to + u * GROUP_ROWS;
            for (size_t r = 0; r < rows.count; r += GROUP_ROWS, group += group_step) {
                store(group, LANES, units_across(a, units.first + u, rows.first + r));
            }
        }
        return (struct operand){to, group_step, 1, GROUP_ROWS};
    }
    if (UNIT_VALUES == 1) {
        return (struct operand){a.values + rows.first * a.stride + units.first,
                                GROUP_ROWS * a.stride, a.stride, 1};
    }
    size_t stride = roundup(units.count, (size_t)LANES);
    for (size_t r = 0; r < rows.count; r++) {
        for (size_t u = 0; u < units.count; u += LANES) {
            store(to + r * stride + u, LANES, units_along(a, rows.first + r, units.first + u));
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

/* The sums for some rows of c. With constant sizes it lives in registers. */
struct tile {
    size_t rows;
    size_t vectors;
    size_t last_columns; /* in a row's last vector */
    vector sums[TILE_ROWS][PANEL_VECTORS_MAX];
};

/* Runs a statement on each `sum`, which is for the `left` values at `at` from the tile's corner. */
#define EACH_SUM(tile, stride, statement)                                         \
    UNROLL                                                                        \
    for (size_t r = 0; r < TILE_ROWS; r++) {                                      \
        if (r >= (tile)->rows) {                                                  \
            break;                                                                \
        }                                                                         \
        UNROLL                                                                    \
        for (size_t v = 0; v < (tile)->vectors; v++) {                            \
            vector *sum = &(tile)->sums[r][v];                                    \
            size_t at = r * (stride) + v * LANES;                                 \
            size_t left = v + 1 < (tile)->vectors ? LANES : (tile)->last_columns; \
            statement;                                                            \
        }                                                                         \
    }

INLINE void store_tile(const struct sweep *sweep, struct tile *tile, size_t row, size_t column)
{
    const struct product *product = sweep->product;
    size_t stride = product->c.stride;
    size_t corner = row * stride + column;
    float *c = product->c.values + corner;
    if (sweep->continues) {
        EACH_SUM (tile, stride, *sum += load(c + at, left))
    }
    if (sweep->finishes && product->bias) {
        EACH_SUM (tile, 0, *sum += load(product->bias + column + at, left))
    }
    if (sweep->finishes && product->relu) {
        EACH_SUM (tile, 0, ((void)at, (void)left, *sum = larger(splat(0), *sum)))
    }
    if (sweep->finishes && product->gate) {
        const float *gate = product->gate + corner;
        EACH_SUM (tile, stride, *sum = keep_if_less(*sum, splat(0), load(gate + at, left)))
    }
    EACH_SUM (tile, stride, store(c + at, left, *sum))
}

INLINE void prefetch_tile(const struct sweep *sweep, const struct tile *tile, size_t row)
{
    const struct product *product = sweep->product;
    UNROLL
    for (size_t r = 0; r < TILE_ROWS; r++) {
        size_t at = (row + MIN(r, tile->rows - 1)) * product->c.stride + sweep->columns.first;
        UNROLL
        for (size_t c = 0; c < tile->vectors * LANES; c += LINE_VALUES) {
            __builtin_prefetch(product->c.values + at + c, 1);
            if (product->gate) {
                __builtin_prefetch(product->gate + at + c);
            }
        }
    }
}

/* A short last tile computes its last row again, and stores it once. */
INLINE void multiply_tile(const struct sweep *sweep, size_t top, size_t rows, size_t vectors,
                          size_t last_columns)
{
    struct tile tile = {.rows = rows, .vectors = vectors, .last_columns = last_columns};
    const float *a = sweep->a.values + top / GROUP_ROWS * sweep->a.group_step +
                     top % GROUP_ROWS * sweep->a.row_step;
    prefetch_tile(sweep, &tile, sweep->rows.first + top);
    const float *b = sweep->panel;
    const float *end = b + sweep->units * vectors * LANES;
    for (; b < end; a += sweep->a.unit_step, b += vectors * LANES) {
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++) {
            vector unit = splat(a[MIN(r, rows - 1) * sweep->a.row_step]);
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                tile.sums[r][v] = multiply_add(unit, load(b + v * LANES, LANES), tile.sums[r][v]);
            }
        }
    }
    store_tile(sweep, &tile, sweep->rows.first + top, sweep->columns.first);
}

/* Tiles with nothing missing are compiled apart, since at small depths their edges cost much. */
INLINE void sweep_tiles(const struct sweep *sweep, size_t vectors)
{
    size_t last_columns = sweep->columns.count - (vectors - 1) * LANES;
    size_t top = 0;
    for (; last_columns == LANES && top + TILE_ROWS <= sweep->rows.count; top += TILE_ROWS) {
        multiply_tile(sweep, top, TILE_ROWS, vectors, LANES);
    }
    for (; top < sweep->rows.count; top += TILE_ROWS) {
        multiply_tile(sweep, top, MIN(sweep->rows.count - top, TILE_ROWS), vectors, last_columns);
    }
}

static __attribute__((noinline)) void run_sweep(const struct sweep *shared)
{
    /* Copies, which no store to c can be taken to change. */
    struct product product = *shared->product;
    struct sweep sweep = *shared;
    sweep.product = &product;
    size_t vectors = howmany(sweep.columns.count, LANES);
    if (vectors == PANEL_VECTORS_MAX) {
        sweep_tiles(&sweep, PANEL_VECTORS_MAX);
    } else if (vectors == 1) {
        sweep_tiles(&sweep, 1);
    } else if (PANEL_VECTORS_MAX > 2 && vectors == 2) {
        sweep_tiles(&sweep, 2);
    } else if (PANEL_VECTORS_MAX > 2) {
        sweep_tiles(&sweep, PANEL_VECTORS_MAX - 1);
    }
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
                           size_t all_units, float *scratch)
{
    size_t depth = roundup(units.count, (size_t)LANES);
    EACH_SHARE (panel, columns, PANEL_COLUMNS_MAX) {
        float *to = scratch + (panel.first - columns.first) * depth;
        size_t stride = roundup(panel.count, (size_t)LANES);
        if (product->b_orientation == PLAIN) {
            pack_across(to, stride, product->b, units, panel);
        } else {
            pack_transposing(to, stride, product->b, units, panel);
        }
    }
    float *a_scratch = scratch + roundup(columns.count, (size_t)LANES) * depth;
    for (size_t top = 0; top < product->c.rows; top += BLOCK_ROWS) {
        struct part rows = {top, MIN(product->c.rows - top, BLOCK_ROWS)};
        struct sweep sweep = {product,
                              pack_a(a_scratch, product, rows, units),
                              .rows = rows,
                              .units = units.count,
                              .continues = units.first > 0,
                              .finishes = units.first + units.count == all_units};
        EACH_SHARE (panel, columns, PANEL_COLUMNS_MAX) {
            sweep.columns = panel;
            sweep.panel = scratch + (panel.first - columns.first) * depth;
            run_sweep(&sweep);
        }
    }
}

INLINE void multiply_in_blocks(const struct product *product, float *scratch)
{
    bool plain = product->a_orientation == PLAIN;
    size_t depth = plain ? product->a.columns : product->a.rows;
    struct part all_units = {0, howmany(depth, UNIT_VALUES)};
    struct part all_columns = {0, product->c.columns};
    EACH_SHARE (columns, all_columns, BLOCK_COLUMNS) {
        EACH_SHARE (units, all_units, plain ? BLOCK_UNITS : BLOCK_UNITS_TRANSPOSED) {
            multiply_block(product, columns, units, all_units.count, scratch);
        }
    }
}

#if UNIT_VALUES == 1

/* A layer of one output makes products that would leave most of a tile empty. This is c = a * b for
 * a plain a and a b that is one transposed row. */
static void multiply_by_row(const struct product *product)
{
    struct matrix a = product->a;
    struct matrix b = product->b;
    struct sweep sweep = {product, .finishes = true};
    for (size_t r = 0; r < a.rows; r++) {
        vector sums = splat(0);
        for (size_t k = 0; k < a.columns; k += LANES) {
            sums = multiply_add(load_at(a, r, k), load_at(b, 0, k), sums);
        }
        store_tile(&sweep, &(struct tile){1, 1, 1, {{splat(sum_of_lanes(sums))}}}, r, 0);
    }
}

/* And this for an a that is one transposed column, and a plain b. */
static void multiply_column(const struct product *product)
{
    struct matrix b = product->b;
    enum {
        BAND_ROWS = 16
    };
    for (size_t top = 0; top < b.rows; top += BAND_ROWS) {
        struct sweep sweep = {product, .continues = top > 0, .finishes = top + BAND_ROWS >= b.rows};
        for (size_t c = 0; c < b.columns; c += LANES) {
            vector sums = splat(0);
            for (size_t k = top; k < MIN(top + BAND_ROWS, b.rows); k++) {
                sums = multiply_add(splat(product->a.values[k * product->a.stride]),
                                    load_at(b, k, c), sums);
            }
            store_tile(&sweep, &(struct tile){1, 1, b.columns - c, {{sums}}}, 0, c);
        }
    }
}

#endif

INLINE void multiply(const struct product *product, float *scratch)
{
#if UNIT_VALUES == 1
    bool a_is_plain = product->a_orientation == PLAIN;
    bool b_is_plain = product->b_orientation == PLAIN;
    if (product->c.columns == 1 && a_is_plain && !b_is_plain) {
        multiply_by_row(product);
        return;
    }
    if (product->c.rows == 1 && !a_is_plain && b_is_plain) {
        multiply_column(product);
        return;
    }
#endif
    multiply_in_blocks(product, scratch);
}
