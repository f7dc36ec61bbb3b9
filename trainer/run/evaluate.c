#include "trainer/run/evaluate.h"

#include <math.h>

#include "common/base/log.h"
#include "trainer/data/feed.h"
#include "trainer/model/pass.h"
#include "trainer/run/pulls.h"

/* The same for every job, since a matrix product's last bits depend on its shape. */
enum {
    EVALUATION_BATCH = 1024
};

struct evaluation {
    struct client *client;
    struct feed *feed;
    struct pass pass;
    float *weights;
    struct exchange exchange;
    struct metrics metrics;
};

static bool score_batch(struct evaluation *evaluation, struct batch *batch, struct error *error)
{
    struct exchange *exchange = &evaluation->exchange;
    const float *logits;
    exchange->pulls.count = 0;
    exchange->dense = evaluation->metrics.examples == 0 ? evaluation->weights : NULL;
    return pulls_add_batch(&exchange->pulls, evaluation->pass.model, batch, error) &&
           client_exchange(evaluation->client, exchange, error) &&
           pass_predict(&evaluation->pass, batch, evaluation->weights, &logits, error) &&
           metrics_add(&evaluation->metrics, logits, batch->labels.items, batch->examples, error);
}

static bool score_all(struct evaluation *evaluation, struct error *error)
{
    for (;;) {
        struct batch *batch;
        if (!feed_take(evaluation->feed, FEED_WAIT, &batch, error)) {
            return false;
        }
        if (!batch) {
            return evaluation->metrics.examples > 0 ||
                   FAIL(error, STATUS_INVALID, "--test holds no examples");
        }
        if (batch->examples > 0 && !score_batch(evaluation, batch, error)) {
            return false;
        }
        feed_release(evaluation->feed, batch);
    }
}

bool evaluate(const struct setup *setup, struct client *client, const struct patience *patience,
              struct quality *quality, struct error *error)
{
    struct data_plan plan = {.files = &setup->test,
                             .format = setup->model.format,
                             .slices = 1,
                             .own = {0, 1},
                             .batch_size = EVALUATION_BATCH,
                             .epochs = 1};
    struct evaluation evaluation = {
        .client = client,
        .feed = feed_create(&plan, 1, 1, patience, error),
        .weights = allocate(schema_dense_count(&setup->model.schema), sizeof(float), error)};
    pass_init(&evaluation.pass, &setup->model);
    bool ok = evaluation.feed && evaluation.weights && score_all(&evaluation, error);
    *quality = metrics_quality(&evaluation.metrics);
    if (ok && isnan(quality->auc)) {
        log_warning("every example of --test has the same label, so there is no AUC");
    }
    feed_destroy(evaluation.feed);
    pass_close(&evaluation.pass);
    metrics_close(&evaluation.metrics);
    free(evaluation.exchange.pulls.items);
    free(evaluation.weights);
    return ok;
}
