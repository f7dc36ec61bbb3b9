#include "serving/batch_scorer.h"

#include "common/model/pulls.h"

void batch_scorer_init(struct batch_scorer *scorer, const struct model *model)
{
    *scorer = (struct batch_scorer){0};
    pass_init(&scorer->pass, model, &BACKEND_CPU);
}

void batch_scorer_close(struct batch_scorer *scorer)
{
    batch_close(&scorer->batch);
    dedup_close(&scorer->dedup);
    free(scorer->pulls.items);
    pass_close(&scorer->pass);
}

bool batch_scorer_run(struct batch_scorer *scorer, const struct weights *weights,
                      const struct outputs *outputs, double *values, struct error *error)
{
    const struct model *model = scorer->pass.model;
    struct batch *batch = &scorer->batch;
    const float *logits;
    scorer->pulls.count = 0;
    TRY(dedup_batch(&scorer->dedup, batch, error));
    TRY(pulls_add_batch(&scorer->pulls, model, batch, error));
    weights_pull(weights, &scorer->pulls);
    TRY(pulls_settle_batch(model, batch, error));
    TRY(pass_predict(&scorer->pass, batch, weights->dense, &logits, error));
    for (size_t i = 0; i < outputs->count; i++) {
        const float *results = pass_result(&scorer->pass, outputs->items[i].value).values;
        for (size_t e = 0; e < batch->examples; e++) {
            if (!isfinite(results[e])) {
                return FAIL(error, STATUS_INVALID, "a prediction is not finite");
            }
            values[e * outputs->count + i] = output_present(&outputs->items[i], results[e]);
        }
    }
    return true;
}
