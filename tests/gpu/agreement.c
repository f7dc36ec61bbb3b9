#include "tests/gpu/agreement.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/data/dedup.h"
#include "common/model/backend/blas.h"
#include "common/store/shard.h"

struct error error;
bool products_round;
static unsigned checks;
static unsigned failures;

void require(bool ok)
{
    if (!ok) {
        fprintf(stderr, "%s\n", error.message);
        _Exit(error_exit_status(&error));
    }
}

void fill_random(struct random *random, struct floats *values, size_t count, float radius)
{
    require(ARRAY_RESIZE(values, count, &error));
    for (size_t i = 0; i < count; i++) {
        values->items[i] = radius * (float)(2 * random_unit(random) - 1);
    }
}

void make_ids(struct random *random, struct id_group *group, size_t examples, size_t slots,
              uint32_t ids, bool ragged)
{
    group->slots = slots;
    for (size_t i = 0; i < examples * slots; i++) {
        for (size_t n = ragged ? random_below(random, 4) : 1; n > 0; n--) {
            uint64_t id = (uint64_t)pow(ids, random_unit(random)) * slots + i % slots;
            require(ARRAY_PUSH(&group->keys, key_of_id(id), &error) &&
                    (!ragged || ARRAY_PUSH(&group->values, (float)n / 2, &error)));
        }
        require(!ragged || ARRAY_PUSH(&group->ends, (uint32_t)group->keys.count, &error));
    }
    struct dedup dedup = {0};
    require(dedup_group(&dedup, group, &error));
    dedup_close(&dedup);
}

void expect_near(const char *what, const float *actual, const float *expected, size_t count,
                 double tolerance)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = fmax(largest, fabs(expected[i]));
    }
    checks++;
    for (size_t i = 0; i < count; i++) {
        if (!(fabs(actual[i] - expected[i]) <= tolerance * largest)) {
            printf("%s: value %zu is %.9g, not %.9g\n", what, i, actual[i], expected[i]);
            failures++;
            return;
        }
    }
}

/* ---- In place of OpenBLAS ---- */

bool blas_load(bool pinned, size_t threads, struct error *unused)
{
    return pinned || threads || unused;
}

/* A copy of x or of its transpose, with no gaps between its rows. The caller frees it. */
static float *pack(struct matrix x, bool transposes, bool rounds)
{
    float *packed = allocate(x.rows * x.columns + 1, sizeof *packed, &error);
    require(packed);
    for (size_t r = 0; r < x.rows; r++) {
        for (size_t c = 0; c < x.columns; c++) {
            packed[transposes ? c * x.rows + r : r * x.columns + c] = x.values[r * x.stride + c];
        }
    }
    if (rounds) {
        SIMD_PORTABLE.round_to_bf16(packed, x.rows * x.columns);
    }
    return packed;
}

void blas_multiply(struct matrix product, struct matrix a, enum orientation a_orientation,
                   struct matrix b, enum orientation b_orientation)
{
    size_t depth = a_orientation == PLAIN ? a.columns : a.rows;
    size_t outputs = b_orientation == TRANSPOSED ? product.columns : a.columns;
    bool rounds = products_round && outputs > 1;
    float *rows = pack(a, a_orientation == TRANSPOSED, rounds);
    float *columns = pack(b, b_orientation == PLAIN, rounds);
    for (size_t r = 0; r < product.rows; r++) {
        for (size_t c = 0; c < product.columns; c++) {
            double sum = 0;
            for (size_t i = 0; i < depth; i++) {
                sum += (double)rows[r * depth + i] * columns[c * depth + i];
            }
            product.values[r * product.stride + c] = (float)sum;
        }
    }
    free(rows);
    free(columns);
}

int main(int argc, char **argv)
{
    int count;
    struct gpu gpu;
    require(SOUNDER_CUDA_PLUGIN.count(&count, &error) &&
            SOUNDER_CUDA_PLUGIN.describe(0, &gpu, &error) && SOUNDER_CUDA_PLUGIN.use(0, &error));
    printf("on %s\n", gpu.name);
    check_operations();
    check_graphs();
    check_models();
    printf("%u passed, %u failed\n", checks - failures, failures);
    if (argc > 1 && strcmp(argv[1], "--time") == 0) {
        time_criteo_dnn();
    }
    return failures > 0;
}
