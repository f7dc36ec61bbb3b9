/* A model's passes over one batch, on both back ends. */
#include "tests/gpu/agreement.h"

void fill_parameters(struct random *random, const struct model *model, struct batch *batch,
                     struct floats *weights, float radius)
{
    const struct schema *schema = &model->schema;
    require(batch_size_tables(batch, schema->table_count, &error));
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct id_group *ids = &batch->groups[model->graph.table_groups.items[t]];
        fill_random(random, &batch->rows[t], ids->distinct.count * schema->tables[t].width, radius);
    }
    fill_random(random, weights, schema_dense_count(schema), radius);
    for (size_t t = 0, i = 0; t < schema->tensor_count; t++) {
        for (size_t end = i + tensor_size(&schema->tensors[t]); i < end; i++) {
            weights->items[i] += schema->tensors[t].initializer.center;
        }
    }
}

static void compare_gradients(const char *what, const struct gradient *actual,
                              const struct gradient *expected, double tolerance)
{
    expect_near(what, &(float){(float)actual->loss}, &(float){(float)expected->loss}, 1, tolerance);
    expect_near(what, actual->dense.items, expected->dense.items, expected->dense.count, tolerance);
    for (size_t t = 0; t < expected->table_count; t++) {
        expect_near(what, actual->tables[t].values.items, expected->tables[t].values.items,
                    expected->tables[t].values.count, tolerance);
    }
}

static void compare_results(const char *what, const struct pass *actual,
                            const struct pass *expected, double tolerance)
{
    const struct heads *heads = &expected->model->heads;
    for (size_t h = 0; h < heads->count; h++) {
        struct matrix result = pass_result(expected, heads->items[h].result);
        expect_near(what, pass_result(actual, heads->items[h].result).values, result.values,
                    result.rows * result.columns, tolerance);
    }
}

/* In bf16 a last bit of one layer can change how the next one's input is rounded. */
void check_passes(const char *what, const struct model *model, const struct batch *batch,
                  const float *weights)
{
    enum {
        CPU,
        GPU,
        GPU_AGAIN,
        RUNS
    };
    struct pass passes[RUNS];
    struct gradient gradients[RUNS] = {{0}};
    products_round = model->settings->precision == PRECISION_BF16;
    for (size_t i = 0; i < RUNS; i++) {
        pass_init(&passes[i], model, i == CPU ? &BACKEND_CPU : CUDA);
        /* Both steps are in one context, so that the second finds what the first has left. */
        require(pass_differentiate(&passes[i == CPU ? CPU : GPU], batch, weights, &gradients[i],
                                   &error));
    }
    compare_gradients(what, &gradients[GPU], &gradients[CPU], products_round ? 5e-3 : 2e-5);
    compare_gradients(what, &gradients[GPU_AGAIN], &gradients[GPU], 0);
    products_round = false;
    for (size_t i = 0; i < RUNS; i++) {
        const float *logits;
        require(pass_predict(&passes[i], batch, weights, &logits, &error));
    }
    compare_results(what, &passes[GPU], &passes[CPU], 2e-5);
    compare_results(what, &passes[GPU_AGAIN], &passes[GPU], 0);
    for (size_t i = 0; i < RUNS; i++) {
        gradient_close(&gradients[i]);
        pass_close(&passes[i]);
    }
}
