/* The input as a model file. If it is accepted and small, it is also run on a batch, since whatever
 * the reader lets through must stay within the plan's memory. */
#include <assert.h>

#include "common/model/pass.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/random_batch.h"

enum {
    RUN_VALUES_MAX = 10000 /* both of dense weights and for one example */
};

static void run(const struct model *model)
{
    struct floats weights = {0};
    struct batch batch = {0};
    struct gradient gradient = {0};
    struct pass pass;
    struct error error;
    const float *logits;
    pass_init(&pass, model, &BACKEND_CPU);
    bool ok = draw_weights(&model->schema, &weights, &error);
    for (size_t longest = 1; ok && longest <= 3; longest += 2) {
        ok = draw_batch(model, 3, longest, &batch, &error) &&
             pass_differentiate(&pass, &batch, weights.items, &gradient, &error) &&
             pass_predict(&pass, &batch, weights.items, &logits, &error);
    }
    assert(ok);
    pass_close(&pass);
    gradient_close(&gradient);
    batch_close(&batch);
    free(weights.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static struct options options;
    struct error error;
    if (!options.job.model.name &&
        (!options_load_flags(&options, (char *[]){"--model=input.yaml", NULL}, &error) ||
         !backend_cpu_select("portable", 1, &error))) {
        abort();
    }
    const struct job *job = &options.job;
    struct feature_schema features = {0};
    struct model model;
    char *text = strndup((const char *)bytes, length);
    if (model_init_from_text(&model, &job->model, &job->optimizer, text, &features.inputs,
                             &error) &&
        model.graph.dense_count <= RUN_VALUES_MAX && model.graph.example_values <= RUN_VALUES_MAX &&
        infer_default_schema(&features, &job->columns, &error)) {
        model.features = &features;
        run(&model);
    }
    model_close(&model);
    feature_schema_close(&features);
    free(text);
    return 0;
}
