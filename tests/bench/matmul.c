/* Times the matrix products of an MLP's forward and backward pass, and nothing else, on several
 * threads at once. Prints examples a second: the most that training could reach.
 *
 * usage: matmul openblas|fp32|bf16 THREADS SECONDS BATCH INPUTS WIDTH... */
#include <stdio.h>
#include <string.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/limits.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/model/backend/blas.h"

struct layer {
    struct matrix x, dx, weight, dweight, y;
};

struct workload {
    matmul_kernel *kernel;
    double seconds;
    size_t batch;
    size_t widths[HIDDEN_LAYERS_MAX + 2];
    size_t depth;
    double examples_per_s[THREADS_MAX];
};

static struct matrix carve(float **memory, size_t rows, size_t columns)
{
    struct matrix matrix = {*memory, rows, columns, columns};
    *memory += roundup(rows * columns, (size_t)16);
    return matrix;
}

static bool time_products(void *context, size_t worker, size_t task, struct error *error)
{
    (void)worker;
    struct workload *workload = context;
    size_t batch = workload->batch;
    size_t count = MATMUL_SCRATCH_VALUES;
    for (size_t i = 0; i < workload->depth; i++) {
        size_t sides = batch + workload->widths[i] + workload->widths[i + 1];
        count += 3 * sides * sides;
    }
    struct floats memory = {0};
    if (!ARRAY_RESIZE(&memory, count, error)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        memory.items[i] = 1;
    }
    struct layer layers[HIDDEN_LAYERS_MAX + 1];
    float *next = memory.items + MATMUL_SCRATCH_VALUES;
    for (size_t i = 0; i < workload->depth; i++) {
        size_t in = workload->widths[i];
        size_t out = workload->widths[i + 1];
        layers[i].x = carve(&next, batch, in);
        layers[i].dx = carve(&next, batch, in);
        layers[i].weight = carve(&next, out, in);
        layers[i].dweight = carve(&next, out, in);
        layers[i].y = carve(&next, batch, out);
    }
    double start_s = clock_seconds();
    size_t examples = 0;
    for (; clock_seconds() - start_s < workload->seconds; examples += batch) {
        for (const struct layer *l = layers; l < layers + workload->depth; l++) {
            workload->kernel(
                &(struct product){l->y, l->x, PLAIN, l->weight, TRANSPOSED, .gate = NULL},
                memory.items);
            workload->kernel(
                &(struct product){l->dweight, l->y, TRANSPOSED, l->x, PLAIN, .gate = NULL},
                memory.items);
            workload->kernel(&(struct product){l->dx, l->y, PLAIN, l->weight, PLAIN, .gate = NULL},
                             memory.items);
        }
    }
    workload->examples_per_s[task] = (double)examples / (clock_seconds() - start_s);
    free(memory.items);
    return true;
}

static void multiply_with_openblas(const struct product *product, float *scratch)
{
    (void)scratch;
    blas_multiply(product->c, product->a, product->a_orientation, product->b,
                  product->b_orientation);
}

int main(int argc, char **argv)
{
    log_set_name("matmul");
    static struct workload workload;
    size_t threads = argc > 6 ? strtoul(argv[2], NULL, 10) : 0;
    if (threads < 1 || threads > THREADS_MAX || (size_t)argc - 5 > COUNT_OF(workload.widths)) {
        log_error("usage: matmul openblas|fp32|bf16 THREADS SECONDS BATCH INPUTS WIDTH...");
        return EXIT_FATAL;
    }
    workload.seconds = strtod(argv[3], NULL);
    workload.batch = strtoul(argv[4], NULL, 10);
    workload.depth = (size_t)argc - 6;
    for (int i = 5; i < argc; i++) {
        workload.widths[i - 5] = strtoul(argv[i], NULL, 10);
    }

    struct error error;
    simd_select("auto", &error);
    matmul_kernel *own =
        strcmp(argv[1], "openblas") == 0 ? NULL : matmul_find(strcmp(argv[1], "bf16") == 0);
    workload.kernel = own ? own : multiply_with_openblas;
    struct pool *pool = blas_load(false, threads, &error) ? pool_create(threads, &error) : NULL;
    if (!pool || !pool_run(pool, time_products, &workload, threads, &error)) {
        return log_failure(&error);
    }
    pool_destroy(pool);
    double total = 0;
    for (size_t i = 0; i < threads; i++) {
        total += workload.examples_per_s[i];
    }
    printf("%.0f %s\n", total, own ? argv[1] : blas_kernels());
    return EXIT_DONE;
}
