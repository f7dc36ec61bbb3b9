/* The matrix kernels against sums in double precision, over shapes that reach every edge of a tile,
 * a panel and a block. */
#include "common/simd/matmul.h"
#include "tests/unit/support.h"

enum {
    TRIALS = 150,
    PADDING = 3
};

static const float GUARD = -7;

static struct matrix random_matrix(struct random *random, size_t rows, size_t columns,
                                   enum orientation orientation)
{
    if (orientation == TRANSPOSED) {
        SWAP(size_t, rows, columns);
    }
    size_t stride = columns + PADDING;
    struct matrix matrix = {malloc(rows * stride * sizeof(float)), rows, columns, stride};
    for (size_t r = 0; r < rows; r++) {
        fill_random(random, matrix.values + r * stride, columns, 1);
        for (size_t c = columns; c < stride; c++) {
            matrix.values[r * stride + c] = GUARD;
        }
    }
    return matrix;
}

static double value_at(struct matrix m, enum orientation orientation, size_t r, size_t c, bool bf16)
{
    float value = m.values[orientation == PLAIN ? r * m.stride + c : c * m.stride + r];
    simd->round_to_bf16(&value, bf16);
    return value;
}

static void check_product(const struct product *p, size_t depth, bool bf16)
{
    for (size_t r = 0; r < p->c.rows; r++) {
        for (size_t c = 0; c < p->c.columns; c++) {
            double sum = p->bias ? p->bias[c] : 0;
            for (size_t k = 0; k < depth; k++) {
                sum += value_at(p->a, p->a_orientation, r, k, bf16) *
                       value_at(p->b, p->b_orientation, k, c, bf16);
            }
            size_t at = r * p->c.stride + c;
            bool cut = (p->relu && sum < 0) || (p->gate && p->gate[at] <= 0);
            assert_near(p->c.values[at], cut ? 0 : sum, 1e-4);
        }
        assert_near(p->c.values[r * p->c.stride + p->c.columns], GUARD, 0);
    }
}

static void products_are_right(void **state)
{
    bool bf16 = strcmp(*state, "avx512-bf16") == 0;
    if (!simd_select(*state, &error)) {
        skip();
    }
    matmul_kernel *kernel = matmul_find(bf16);
    float *scratch = aligned_alloc(64, MATMUL_SCRATCH_VALUES * sizeof(float));
    struct random random = {1, 0};
    for (size_t trial = 0; trial < TRIALS; trial++) {
        size_t sizes[3];
        for (size_t i = 0; i < 3; i++) {
            sizes[i] = 1 + random_below(&random, i == trial % 3 ? 1100 : trial % 2 ? 8 : 70);
        }
        struct product p = {.a_orientation = random_below(&random, 2),
                            .b_orientation = random_below(&random, 2),
                            .relu = random_below(&random, 2)};
        struct matrix extra = random_matrix(&random, sizes[0], sizes[1], PLAIN);
        p.c = random_matrix(&random, sizes[0], sizes[1], PLAIN);
        p.a = random_matrix(&random, sizes[0], sizes[2], p.a_orientation);
        p.b = random_matrix(&random, sizes[2], sizes[1], p.b_orientation);
        p.bias = random_below(&random, 2) ? extra.values : NULL;
        p.gate = random_below(&random, 2) ? extra.values : NULL;
        kernel(&p, scratch);
        check_product(&p, sizes[2], bf16);
        free(p.a.values);
        free(p.b.values);
        free(p.c.values);
        free(extra.values);
    }
    free(scratch);
}

TEST(bfloat16_rounds_to_even_and_keeps_a_nan)
{
    float values[] = {1 + 0x1p-8F, 1 + 0x3p-8F, -1 - 0x1.01p-8F, 3.4e38F, 0};
    memcpy(&values[4], &(uint32_t){0x7fffffff}, sizeof(float));
    uint16_t halves[COUNT_OF(values)];
    simd->narrow(halves, values, COUNT_OF(values));
    assert_memory_equal(halves, ((uint16_t[]){0x3f80, 0x3f82, 0xbf81, 0x7f80, 0x7fff}),
                        sizeof halves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"products_are_right avx2", products_are_right, NULL, NULL, "avx2"},
        {"products_are_right avx512", products_are_right, NULL, NULL, "avx512"},
        {"products_are_right avx512-bf16", products_are_right, NULL, NULL, "avx512-bf16"},
        cmocka_unit_test(bfloat16_rounds_to_even_and_keeps_a_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
