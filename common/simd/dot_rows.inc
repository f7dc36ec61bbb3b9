/* dot_rows() for a whole batch, in the terms of vector_kernels.inc.
 *
 * An output is defined by plain_dot_rows(): 8 partial sums, of every 8th product each, are added in
 * a fixed tree, and then the products that are left over. There a vector holds one output's partial
 * sums. Here it holds one partial sum of several outputs, so it can be of any width and no lanes
 * are added together. That needs the weights transposed, a panel of outputs at a time. */
#include <stdlib.h>

enum {
    PANEL_VECTORS = 2,
    PANEL_OUTPUTS = PANEL_VECTORS * LANES,
    PANEL_INPUTS_MAX = 1024, /* the panel is to stay in the cache */
    PANEL_ROWS_MIN = 16,     /* fewer do not repay the transposition */
    TILE_ROWS = 4
};

struct tile {
    vector sums[TILE_ROWS][PANEL_VECTORS];
};

#define EACH_SUM(r, v)                     \
    for (size_t r = 0; r < TILE_ROWS; r++) \
        for (size_t v = 0; v < PANEL_VECTORS; v++)

/* Adds the products of every step-th input from `first` to `end`, in order. */
__attribute__((always_inline)) static inline void add_products(struct tile *tile,
                                                               const float *const *inputs,
                                                               const vector *panel, size_t first,
                                                               size_t end, size_t step)
{
    for (size_t i = first; i < end; i += step) {
        EACH_SUM (r, v) {
            tile->sums[r][v] += splat(inputs[r][i]) * panel[i * PANEL_VECTORS + v];
        }
    }
}

/* Past the last row it repeats that one. */
static void multiply_tile(struct matrix y, struct matrix x, const vector *panel, size_t row,
                          size_t column)
{
    const float *inputs[TILE_ROWS];
    for (size_t r = 0; r < TILE_ROWS; r++) {
        inputs[r] = x.values + MIN(row + r, x.rows - 1) * x.stride;
    }
    size_t whole = x.columns - x.columns % DOT_LANES;
    struct tile partial[DOT_LANES];
    struct tile tile;
    for (size_t lane = 0; lane < DOT_LANES; lane++) {
        EACH_SUM (r, v) {
            tile.sums[r][v] = splat(0);
        }
        add_products(&tile, inputs, panel, lane, whole, DOT_LANES);
        EACH_SUM (r, v) {
            partial[lane].sums[r][v] = tile.sums[r][v];
        }
    }
#define SUM(lane) partial[lane].sums[r][v]
    EACH_SUM (r, v) {
        tile.sums[r][v] =
            ((SUM(0) + SUM(4)) + (SUM(2) + SUM(6))) + ((SUM(1) + SUM(5)) + (SUM(3) + SUM(7)));
    }
#undef SUM
    add_products(&tile, inputs, panel, whole, x.columns, 1);
    EACH_SUM (r, v) {
        size_t at = column + v * LANES;
        if (row + r < y.rows && at < y.columns) {
            store(y.values + (row + r) * y.stride + at, y.columns - at, tile.sums[r][v]);
        }
    }
}

/* Past the last output a panel repeats that one. */
static void dot_rows_by_panels(struct matrix y, struct matrix x, struct matrix weights,
                               vector *panel)
{
    float *values = (float *)panel;
    for (size_t column = 0; column < y.columns; column += PANEL_OUTPUTS) {
        for (size_t c = 0; c < PANEL_OUTPUTS; c++) {
            const float *own = weights.values + MIN(column + c, y.columns - 1) * weights.stride;
            for (size_t i = 0; i < x.columns; i++) {
                values[i * PANEL_OUTPUTS + c] = own[i];
            }
        }
        for (size_t row = 0; row < y.rows; row += TILE_ROWS) {
            multiply_tile(y, x, panel, row, column);
        }
    }
}

/* A panel is too large for the stack of a thread that calls libsounder-score. If there is no memory
 * for one, the plain way gives the same bits. */
static void dot_rows(struct matrix y, struct matrix x, struct matrix weights)
{
    bool repays =
        y.rows >= PANEL_ROWS_MIN && y.columns > PANEL_OUTPUTS / 2 && x.columns <= PANEL_INPUTS_MAX;
    vector *panel =
        repays ? aligned_alloc(sizeof(vector), x.columns * PANEL_VECTORS * sizeof(vector)) : NULL;
    if (panel) {
        dot_rows_by_panels(y, x, weights, panel);
    } else {
        plain_dot_rows(y, x, weights);
    }
    free(panel);
}
