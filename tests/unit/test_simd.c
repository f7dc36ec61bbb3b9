/* Every vector kernel must give the portable one's bits, and touch nothing else. Each case runs on
 * two copies of one random block of memory, which are then compared whole. */
#include "common/simd/simd.h"
#include "tests/unit/support.h"

enum {
    ROWS = 19,
    SLOTS = 3,
    WIDTH_MAX = 41,
    PART = 4096,
    PARTS = 5
};

struct memory {
    float parts[PARTS][PART];
};

struct scene {
    const struct simd *kernels;
    float *a, *b, *c, *d, *e;
    size_t width;
    float *rows[ROWS];
    uint32_t index[ROWS * SLOTS];
};

static struct matrix matrix_of(float *values, size_t columns)
{
    return (struct matrix){values, ROWS, columns, columns + 2};
}

static void run_element_wise(struct scene *s)
{
    s->kernels->add(s->a, s->b, s->width * ROWS);
    s->kernels->fill_uniform(s->d, s->width, 7, s->width * 3, 0.5F, 0.1F);
    s->kernels->relu_backward(s->c, s->b, s->width * ROWS);
}

static void run_rows(struct scene *s)
{
    const float *const *rows = (const float *const *)s->rows;
    s->kernels->copy_rows(s->b, rows, ROWS, s->width);
    s->kernels->add_rows(s->c, rows, rows + 1, ROWS - 1, s->width);
}

static void run_products(struct scene *s)
{
    struct matrix weights = {s->b, s->width % 11 + 1, s->width, s->width};
    s->kernels->dot_rows(matrix_of(s->c, weights.rows), matrix_of(s->a, s->width), weights);
    /* With more outputs, the vector kernels transpose the weights. */
    weights.rows = s->width * 13 % 73 + 1;
    s->kernels->dot_rows(matrix_of(s->d, weights.rows), matrix_of(s->a, s->width), weights);
}

static void run_optimizers(struct scene *s)
{
    struct update update = {.gradient_scale = 0.3F,
                            .l2 = s->width % 2 ? 0.2F : 0,
                            .rate = 0.1F,
                            .root_scale = 1.7F,
                            .epsilon = 1e-8F,
                            .keep = 0.9F,
                            .momentum = 0.8F,
                            .ftrl_l1 = 0.01F,
                            .stride = s->width};
    for (size_t i = 0; i < PART - 8; i++) {
        s->a[i] = i % 7 ? fabsf(s->a[i]) : 1e-30F;
        s->b[i] = i % 3 ? s->b[i] : 0;
    }
    s->kernels->adam(&update, s->rows, s->b, ROWS, s->width);
    for (size_t i = 0; i < PART - 8; i++) {
        s->c[i] = s->a[i];
        s->a[i] = fabsf(s->a[i]);
    }
    s->kernels->adagrad(&update, s->rows, s->b, ROWS, s->width);
    s->kernels->rowwise_adagrad(&update, s->rows, s->b, ROWS, s->width);
    s->kernels->sgd(&update, s->rows, s->d, ROWS, s->width);
    s->kernels->ftrl(&update, s->rows, s->b, ROWS, s->width);
    s->kernels->momentum(&update, s->rows, s->b, ROWS, s->width);
}

static void run_lookups(struct scene *s)
{
    struct lookup lookup = {s->index, SLOTS, s->width};
    s->kernels->gather(matrix_of(s->b, SLOTS * s->width), s->a, lookup);
    s->kernels->scatter_add(s->c, matrix_of(s->d, SLOTS * s->width), lookup);
}

static void run_bf16(struct scene *s)
{
    uint16_t halves[WIDTH_MAX * ROWS];
    s->kernels->narrow(halves, s->a, s->width * ROWS);
    s->kernels->widen(s->b, halves, s->width * ROWS);
    s->kernels->round_to_bf16(s->a, s->width * ROWS);
    assert_memory_equal(s->a, s->b, s->width * ROWS * sizeof(float));
}

static void run_probes(struct scene *s)
{
    struct probe probes[ROWS];
    uint32_t slots[ROWS];
    for (uint32_t i = 0; i < ROWS; i++) {
        probes[i] = (struct probe){s->index + i, i % 6 * 2, ~1U};
    }
    s->kernels->match_tags(slots, probes, ROWS);
    memcpy(s->a, slots, sizeof slots);
}

static void run_bias(struct scene *s)
{
    s->kernels->add_bias(matrix_of(s->a, s->width), s->b, true);
    s->kernels->add_bias(matrix_of(s->c, s->width), s->b, false);
    s->kernels->sum_columns(s->d, matrix_of(s->e, s->width));
}

static void run_fm(struct scene *s)
{
    struct matrix x = matrix_of(s->a, SLOTS * s->width);
    s->kernels->fm_forward(s->b, s->c, x, s->width);
    s->kernels->fm_backward(s->d, x, s->b, s->e, s->width);
}

static void play(void (*run)(struct scene *), const struct simd *kernels, size_t width,
                 struct memory *memory)
{
    struct random random = {width, 0};
    for (size_t p = 0; p < PARTS; p++) {
        fill_random(&random, memory->parts[p], PART, 2);
    }
    size_t offset = 1 + width % 5;
    struct scene scene = {kernels,
                          memory->parts[0] + offset,
                          memory->parts[1] + 1,
                          memory->parts[2] + 2,
                          memory->parts[3] + 3,
                          memory->parts[4] + 5,
                          .width = width};
    for (size_t r = 0; r < ROWS; r++) {
        scene.rows[r] = scene.a + (r * 7 % ROWS) * (3 * width + 1);
    }
    for (size_t i = 0; i < COUNT_OF(scene.index); i++) {
        scene.index[i] = random_below(&random, 10);
    }
    run(&scene);
}

static void select_or_skip(void **state)
{
    if (!simd_select(*state, &error)) {
        skip();
    }
}

static void kernels_match_the_portable_ones(void **state)
{
    select_or_skip(state);
    void (*const runs[])(struct scene *) = {run_element_wise, run_rows,    run_products,
                                            run_optimizers,   run_lookups, run_bias,
                                            run_fm,           run_bf16,    run_probes};
    static struct memory expected, actual;
    for (size_t r = 0; r < COUNT_OF(runs); r++) {
        for (size_t width = 1; width <= WIDTH_MAX; width++) {
            play(runs[r], &SIMD_PORTABLE, width, &expected);
            play(runs[r], simd, width, &actual);
            if (memcmp(&expected, &actual, sizeof actual) != 0) {
                fail_msg("case %zu differs at width %zu", r, width);
            }
        }
    }
}

static void non_finite_values_are_found_and_kept(void **state)
{
    select_or_skip(state);
    const float bad[] = {NAN, INFINITY, -INFINITY};
    for (size_t count = 1; count <= WIDTH_MAX; count++) {
        for (size_t at = 0; at <= count; at++) {
            float values[WIDTH_MAX + 1] = {3e38F, -3e38F};
            values[at] = bad[at % 3];
            assert_int_equal(simd->all_finite(values, count), at == count);
        }
    }
    float x = NAN;
    simd->add_bias((struct matrix){&x, 1, 1, 1}, &(float){0}, true);
    assert_true(isnan(x));
}

#define AT_LEVEL(test, level)                    \
    {                                            \
#test " " level, test, NULL, NULL, level \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        AT_LEVEL(kernels_match_the_portable_ones, "avx2"),
        AT_LEVEL(kernels_match_the_portable_ones, "avx512"),
        AT_LEVEL(non_finite_values_are_found_and_kept, "portable"),
        AT_LEVEL(non_finite_values_are_found_and_kept, "avx2"),
        AT_LEVEL(non_finite_values_are_found_and_kept, "avx512"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
