#include "trainer/run/evaluate.h"

#include <math.h>

#include "common/base/log.h"
#include "trainer/data/feed.h"
#include "trainer/model/pass.h"
#include "trainer/run/pulls.h"

/* The same for every job, since a matrix product's last bits depend on its shape. */
enum {
    SCORING_BATCH = 1024
};

struct scorer {
    const struct scoring *scoring;
    struct client *client;
    struct feed *feed;
    struct pass pass;
    float *weights;
    struct exchange exchange;
};

static bool score_batch(struct scorer *scorer, struct batch *batch, struct error *error)
{
    const struct scoring *scoring = scorer->scoring;
    struct exchange *exchange = &scorer->exchange;
    const float *logits = NULL;
    exchange->exact = true;
    exchange->pulls.count = 0;
    exchange->dense = batch->place.number == 0 ? scorer->weights : NULL;
    return pulls_add_batch(&exchange->pulls, scoring->model, batch, error) &&
           client_exchange(scorer->client, exchange, error) &&
           (batch->examples == 0 ||
            pass_predict(&scorer->pass, batch, scorer->weights, &logits, error)) &&
           scoring->take(scoring->context, logits, batch, error);
}

bool score_files(const struct scoring *scoring, struct client *client,
                 const struct patience *patience, struct error *error)
{
    struct data_plan plan = {.files = scoring->files,
                             .layout = scoring->model->layout,
                             .purpose = scoring->purpose,
                             .bad_lines = scoring->bad_lines,
                             .slices = 1,
                             .own = {0, 1},
                             .batch_size = SCORING_BATCH,
                             .epochs = 1,
                             .own_batches = UINT64_MAX};
    struct scorer scorer = {
        scoring, client, feed_create(&plan, 1, 1, patience, error),
        .weights = allocate(schema_dense_count(&scoring->model->schema), sizeof(float), error)};
    pass_init(&scorer.pass, scoring->model);
    bool ok = scorer.feed && scorer.weights;
    for (struct batch *batch;
         ok && (ok = feed_take(scorer.feed, FEED_WAIT, &batch, error)) && batch;) {
        ok = score_batch(&scorer, batch, error);
        feed_release(scorer.feed, batch);
    }
    feed_destroy(scorer.feed);
    pass_close(&scorer.pass);
    free(scorer.exchange.pulls.items);
    free(scorer.weights);
    struct bad_lines *bad = scoring->bad_lines;
    return ok && bad_limit_check(&bad->limit, bad->count, bad->examples, true, error);
}

static bool add_to_metrics(void *context, const float *logits, const struct batch *batch,
                           struct error *error)
{
    return metrics_add(context, logits, batch->labels.items, batch->examples, error);
}

bool evaluate(const struct setup *setup, struct client *client, const struct patience *patience,
              struct quality *quality, uint64_t *skipped, struct error *error)
{
    struct metrics metrics = {0};
    struct bad_lines bad_lines = {setup->bad_lines->limit, .path = setup->bad_lines->path};
    struct scoring scoring = {&setup->model, &setup->test,   FOR_TESTING,
                              &bad_lines,    add_to_metrics, &metrics};
    bool ok = score_files(&scoring, client, patience, error) &&
              (metrics.examples > 0 || FAIL(error, STATUS_INVALID, "--test holds no examples"));
    *skipped = bad_lines.count;
    *quality = metrics_quality(&metrics);
    if (ok && isnan(quality->auc)) {
        log_warning("every example of --test has the same label, so there is no AUC");
    }
    metrics_close(&metrics);
    return ok;
}
