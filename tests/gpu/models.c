/* One training step and one prediction of each model, and the speed of one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "common/base/text.h"
#include "tests/gpu/agreement.h"

struct scene {
    struct model_settings settings;
    struct optimizer_settings optimizer;
    struct feature_schema features;
    struct model model;
    struct batch batch;
    struct floats weights;
};

struct variant {
    size_t examples;
    size_t slots;
    bool ragged;
    bool regularised;
    bool bf16;
};

static const struct indexes SMALL = {(uint32_t[]){24, 10}, 2, 0};

static void open_scene(struct scene *s, const char *model, struct variant variant, uint64_t dim,
                       struct indexes hidden)
{
    bool ctr = model[0] == 'c';
    struct random random = {2, 0};
    *s =
        (struct scene){{.name = model,
                        .dim = dim,
                        .hidden = hidden,
                        .bottom_hidden = hidden,
                        .cross_layers = 2,

                        .batch_norm = variant.regularised,
                        .dropout = variant.regularised ? 0.2 : 0,
                        .precision = variant.bf16 ? PRECISION_BF16 : PRECISION_FP32},
                       {.dense_optimizer = "sgd", .sparse_optimizer = "sgd", .batches_per_step = 1},
                       {.slots = {ctr ? 1 : variant.slots, ctr},
                        .numbers = 13,
                        .ragged = variant.ragged || ctr,
                        .groups_apart = ctr,
                        .negative_share = 0.5},
                       .batch = {.examples = variant.examples}};
    require(model_init_built_in(&s->model, &s->settings, &s->optimizer, &s->features, &error));
    struct batch *batch = &s->batch;
    require(batch_size_groups(batch, s->features.slots[1] ? 2 : 1, &error));
    for (size_t e = 0; e < batch->examples; e++) {
        require(ARRAY_PUSH(&batch->labels, (float)(e % 3 == 0), &error) &&
                (!variant.ragged || ARRAY_PUSH(&batch->weights, (float)(e % 4 + 1), &error)));
    }
    fill_random(&random, &batch->numbers, batch->examples * s->features.numbers, 1);
    for (size_t g = 0; g < batch->group_count; g++) {
        make_ids(&random, &batch->groups[g], batch->examples, s->features.slots[g], 100000,
                 s->features.ragged);
    }
    fill_parameters(&random, &s->model, batch, &s->weights, 0.2F);
}

static void close_scene(struct scene *s)
{
    model_close(&s->model);
    batch_close(&s->batch);
    free(s->weights.items);
}

static void check_model(const char *model, struct variant variant, struct indexes hidden,
                        const char *what)
{
    struct scene s;
    open_scene(&s, model, variant, 6, hidden);
    check_passes(what, &s.model, &s.batch, s.weights.items);
    close_scene(&s);
}

/* Or a job would not notice that it has diverged. */
static void check_nan_survives(void)
{
    struct scene s;
    open_scene(&s, "dnn", (struct variant){2, 26, .bf16 = false}, 6, SMALL);
    s.weights.items[0] = NAN;
    struct pass pass;
    const float *logits;
    pass_init(&pass, &s.model, CUDA);
    require(pass_predict(&pass, &s.batch, s.weights.items, &logits, &error));
    expect_near("a NaN", &(float){isnan(logits[0]) ? 1.0F : 0.0F}, &(float){1}, 1, 0);
    pass_close(&pass);
    close_scene(&s);
}

void check_models(void)
{
    static const char *const MODELS[] = {"lr",     "fm",  "dnn",  "wide-deep",
                                         "deepfm", "dcn", "dlrm", "ctr"};
    static const struct variant VARIANTS[] = {{100, 26, false, false, false},
                                              {37, 5, true, true, false},
                                              {50, 1, true, false, false},
                                              {1, 26, false, true, false},
                                              {64, 26, false, false, true}};
    for (size_t m = 0; m < COUNT_OF(MODELS); m++) {
        for (size_t v = 0; v < COUNT_OF(VARIANTS); v++) {
            char what[64];
            text_format(what, sizeof what, "%s, variant %zu", MODELS[m], v);
            check_model(MODELS[m], VARIANTS[v], SMALL, what);
        }
    }
    /* cuBLAS picks its kernels by the shape. One layer, or a ReLU would sometimes fall the other
     * way. */
    struct indexes wide = {(uint32_t[]){400}, 1, 0};
    check_model("dnn", (struct variant){1000, 26, .bf16 = false}, wide, "a full batch, fp32");
    check_model("dnn", (struct variant){1000, 26, .bf16 = true}, wide, "a full batch, bf16");
    check_nan_survives();
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* One thread's passes, with their transfers, but with no parsing and no pservers. */
void time_criteo_dnn(void)
{
    for (int bf16 = 0; bf16 < 2; bf16++) {
        struct scene s;
        open_scene(&s, "dnn", (struct variant){1000, 26, .bf16 = bf16}, 9,
                   (struct indexes){(uint32_t[]){400, 400, 400}, 3, 0});
        struct pass pass;
        struct gradient gradient = {0};
        pass_init(&pass, &s.model, CUDA);
        require(pass_differentiate(&pass, &s.batch, s.weights.items, &gradient, &error));
        double start = seconds();
        double examples = 0;
        for (; seconds() < start + 2; examples += (double)s.batch.examples) {
            require(pass_differentiate(&pass, &s.batch, s.weights.items, &gradient, &error));
        }
        printf("criteo-dnn, %s, the passes of one thread: %.0f examples/s\n",
               bf16 ? "bf16" : "fp32", examples / (seconds() - start));
        gradient_close(&gradient);
        pass_close(&pass);
        close_scene(&s);
    }
}
