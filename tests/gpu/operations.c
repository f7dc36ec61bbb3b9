/* Each case runs on a block of random values, which is then compared whole, so that a stray write
 * shows too. The block travels as a pass's dense weights, and comes back as their gradient. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "tests/gpu/agreement.h"

enum {
    PARTS = 8,
    PART = 1 << 15,
    SLOTS = 3
};

struct scene {
    const struct backend *on;
    struct backend_context *context;
    const struct device_buffers *buffers;
    const struct table_work *tables;
    size_t rows;
    size_t width;
};

static float *part(const struct scene *s, size_t number)
{
    return s->buffers->dense_gradient + number * PART;
}

static struct matrix packed(const struct scene *s, size_t number, size_t columns)
{
    return (struct matrix){part(s, number), s->rows, columns, columns};
}

static struct matrix spaced(const struct scene *s, size_t number, size_t columns)
{
    return (struct matrix){part(s, number) + 1, s->rows, columns, columns + 3};
}

static void element_wise(const struct scene *s)
{
    size_t w = s->width;
    s->on->clear(s->context, part(s, 0) + 1, w);
    s->on->copy(s->context, spaced(s, 1, w), packed(s, 2, w));
    s->on->add(s->context, spaced(s, 2, w), packed(s, 3, w));
    s->on->multiply_add(s->context, spaced(s, 3, w), packed(s, 4, w), spaced(s, 5, w),
                        spaced(s, 3, w));
    s->on->multiply_add(s->context, packed(s, 4, w), packed(s, 5, w), spaced(s, 6, w),
                        (struct matrix){0});
    s->on->relu_backward(s->context, packed(s, 5, w), packed(s, 6, w));
    s->on->dropout(s->context, packed(s, 7, w), (struct dropout_mask){7, 20000, 1.5F});
}

static void linear(const struct scene *s)
{
    size_t w = s->width;
    struct affine layer = {{part(s, 0), w, 11, 11}, part(s, 0) + PART / 2};
    struct affine gradients = {{part(s, 1), w, 11, 11}, part(s, 1) + PART / 2};
    s->on->linear_forward(s->context, packed(s, 2, w), spaced(s, 3, 11), layer, w % 2);
    s->on->linear_backward(s->context, packed(s, 4, 11), gradients, packed(s, 5, w),
                           packed(s, 6, 11), layer, w % 2);
    gradients.weight.values = part(s, 7);
    s->on->linear_backward(s->context, (struct matrix){0}, gradients, packed(s, 5, w),
                           spaced(s, 3, 11), layer, false);
}

static struct normaliser vectors(const struct scene *s, size_t number)
{
    float *first = part(s, number);
    return (struct normaliser){first, first + 100, first + 200, first + 300};
}

static void normalisation(const struct scene *s)
{
    size_t w = s->width;
    struct normaliser layer = vectors(s, 0);
    struct matrix variance = {layer.variance, 1, w, w};
    s->on->multiply_add(s->context, variance, variance, variance, (struct matrix){0});
    s->on->norm_forward(s->context, packed(s, 2, w), packed(s, 3, w), layer, vectors(s, 1),
                        part(s, 4), 3, true);
    s->on->norm_backward(s->context, packed(s, 5, w), packed(s, 2, w), packed(s, 3, w), layer,
                         vectors(s, 1), part(s, 4));
    s->on->norm_forward(s->context, packed(s, 6, w), packed(s, 7, w), layer, (struct normaliser){0},
                        part(s, 4), 1, false);
}

static void rows(const struct scene *s)
{
    size_t w = s->width;
    const struct id_group *ids = s->tables[0].device_ids;
    struct slots slots = {ids, 0, SLOTS};
    s->on->embed_forward(s->context, spaced(s, 1, SLOTS * w), part(s, 0), slots);
    s->on->embed_backward(s->context, part(s, 2), spaced(s, 3, SLOTS * w), slots);
    struct slots some = {ids, 1, SLOTS - 1};
    s->on->embed_forward(s->context, spaced(s, 7, some.count * w), part(s, 0), some);
    s->on->embed_backward(s->context, part(s, 2), spaced(s, 3, some.count * w), some);
    s->on->pool_forward(s->context, spaced(s, 4, w), part(s, 0), ids);
    s->on->pool_backward(s->context, part(s, 5), spaced(s, 6, w), ids);
}

static void factorisation(const struct scene *s)
{
    size_t w = s->width;
    s->on->fm_forward(s->context, packed(s, 0, 1), packed(s, 1, w), packed(s, 2, w),
                      spaced(s, 3, SLOTS * w));
    s->on->fm_backward(s->context, spaced(s, 4, SLOTS * w), packed(s, 5, 1), packed(s, 1, w),
                       spaced(s, 3, SLOTS * w));
    s->on->id_fm_forward(s->context, packed(s, 6, 1), spaced(s, 1, w), part(s, 3),
                         s->tables[1].device_ids);
    s->on->id_fm_backward(s->context, part(s, 7), packed(s, 5, 1), spaced(s, 1, w), part(s, 3),
                          s->tables[1].device_ids);
}

static void dots(const struct scene *s)
{
    s->on->dots_forward(s->context, spaced(s, 0, 6), packed(s, 1, 4 * s->width), s->width);
    s->on->dots_backward(s->context, packed(s, 2, 4 * s->width), spaced(s, 3, 6),
                         packed(s, 1, 4 * s->width), s->width);
}

/* The models' check has the losses themselves. */
static void loss(const struct scene *s)
{
    s->on->scale(s->context, packed(s, 1, 1), packed(s, 2, 1), 200);
    s->on->binary_loss(
        s->context, packed(s, 0, 1), packed(s, 1, 1), s->buffers->labels,
        (struct loss_terms){s->buffers->losses, s->width % 2 ? part(s, 3) : NULL, 1, 0.25});
}

static void run_case(void (*run)(const struct scene *), struct scene scene, struct workload work,
                     struct floats *result)
{
    struct device_buffers buffers;
    struct outcome outcome;
    require(ARRAY_RESIZE(result, work.weight_count, &error));
    work.dense_gradient = result->items;
    scene.buffers = &buffers;
    scene.tables = work.tables;
    require(scene.on->begin(scene.context, &work, &buffers, &error));
    scene.on->copy(scene.context, (struct matrix){buffers.dense_gradient, PARTS, PART, PART},
                   (struct matrix){(float *)buffers.weights, PARTS, PART, PART});
    run(&scene);
    require(scene.on->finish(scene.context, &outcome, &error));
}

void check_operations(void)
{
    static const struct {
        const char *name;
        void (*run)(const struct scene *scene);
    } CASES[] = {{"element-wise", element_wise},
                 {"linear", linear},
                 {"normalisation", normalisation},
                 {"rows", rows},
                 {"factorisation", factorisation},
                 {"dots", dots},
                 {"loss", loss}};
    /* Rows and width. A reduction takes another launch past 32 rows, and past 1,024. */
    static const size_t SHAPES[][2] = {{1, 1},  {1, 8},    {19, 5},   {32, 3},  {33, 1},
                                       {64, 8}, {130, 41}, {1024, 1}, {1025, 2}};
    struct random random = {1, 0};
    struct backend_context *contexts[2] = {NULL};
    require(BACKEND_CPU.create(&contexts[0], &error));
    require(CUDA->create(&contexts[1], &error));
    struct floats block = {0};
    struct floats results[2] = {{0}};
    for (size_t n = 0; n < 2 * COUNT_OF(SHAPES); n++) {
        struct batch batch = {.examples = SHAPES[n / 2][0]};
        require(batch_size_groups(&batch, 2, &error));
        make_ids(&random, &batch.groups[0], batch.examples, SLOTS, 50, n % 2);
        make_ids(&random, &batch.groups[1], batch.examples, 1, 50, true);
        fill_random(&random, &batch.labels, batch.examples, 1);
        fill_random(&random, &block, (size_t)PARTS * PART, 1);
        require(batch_size_tables(&batch, 2, &error));
        struct table_work tables[] = {{.group = 0}, {.group = 1}};
        struct workload work = {&batch,       block.items,      block.count,
                                tables,       COUNT_OF(tables), .value_count = batch.examples,
                                .bf16 = n % 2};
        products_round = work.bf16;
        for (size_t c = 0; c < COUNT_OF(CASES); c++) {
            for (size_t side = 0; side < 2; side++) {
                struct scene scene = {.on = side ? CUDA : &BACKEND_CPU,
                                      .context = contexts[side],
                                      .rows = batch.examples,
                                      .width = SHAPES[n / 2][1]};
                run_case(CASES[c].run, scene, work, &results[side]);
            }
            for (size_t p = 0; p < PARTS; p++) {
                char what[96];
                text_format(what, sizeof what, "%s, shape %zu, part %zu", CASES[c].name, n, p);
                expect_near(what, results[1].items + p * PART, results[0].items + p * PART, PART,
                            1e-5);
            }
        }
        batch_close(&batch);
    }
    BACKEND_CPU.destroy(contexts[0]);
    CUDA->destroy(contexts[1]);
    free(block.items);
    free(results[0].items);
    free(results[1].items);
}
