#include "trainer/eval/evaluate.h"

#include <math.h>

#include "common/base/log.h"
#include "common/model/backend/device.h"
#include "common/model/pass.h"
#include "common/model/pulls.h"
#include "trainer/loader/data_loader.h"

/* The same for every job, since on a GPU a matrix product's last bits depend on its shape. */
enum {
    SCORING_BATCH = 1024
};

struct scorer {
    const struct scoring *scoring;
    struct client *client;
    struct data_loader *loader;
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
           pulls_settle_batch(scoring->model, batch, error) &&
           (batch->examples == 0 ||
            pass_predict(&scorer->pass, batch, scorer->weights, &logits, error)) &&
           scoring->take(scoring->context, logits, batch, error);
}

bool score_files(const struct scoring *scoring, struct client *client,
                 const struct deadline *deadline, struct error *error)
{
    struct data_plan plan = {.files = scoring->files,
                             .features = scoring->model->features,
                             .purpose = scoring->purpose,
                             .bad_lines = scoring->bad_lines,
                             .slices = 1,
                             .own = {0, 1},
                             .batch_size = SCORING_BATCH,
                             .epochs = 1,
                             .share = scoring->share,
                             .own_batches = UINT64_MAX};
    struct scorer scorer = {
        scoring, client, data_loader_create(&plan, 1, 1, deadline, error),
        .weights = allocate(schema_dense_count(&scoring->model->schema), sizeof(float), error)};
    pass_init(&scorer.pass, scoring->model, device_backend());
    bool ok = scorer.loader && scorer.weights;
    for (struct batch *batch;
         ok && (ok = data_loader_take(scorer.loader, LOADER_WAIT, &batch, error)) && batch;) {
        ok = score_batch(&scorer, batch, error);
        data_loader_release(scorer.loader, batch);
    }
    data_loader_destroy(scorer.loader);
    pass_close(&scorer.pass);
    free(scorer.exchange.pulls.items);
    free(scorer.weights);
    return ok;
}

static bool add_to_metrics(void *context, const float *logits, const struct batch *batch,
                           struct error *error)
{
    return metrics_add(context, logits, batch, error);
}

bool evaluate_share(const struct setup *setup, const struct data_files *files, struct shard share,
                    struct client *client, const struct deadline *deadline, struct metrics *metrics,
                    struct error *error)
{
    /* --dev is read again and again, so its bad lines are not saved. */
    struct bad_lines bad_lines = {setup->bad_lines->limit,
                                  .path = files == &setup->dev ? NULL : setup->bad_lines->path};
    struct scoring scoring = {&setup->model,  files,   FOR_TESTING, &bad_lines,
                              add_to_metrics, metrics, share};
    bool ok = score_files(&scoring, client, deadline, error);
    metrics->bad_lines += bad_lines.count;
    return ok;
}

bool evaluate_conclude(const struct setup *setup, const struct data_files *files,
                       struct metrics *metrics, struct quality *quality, struct error *error)
{
    const char *option = files == &setup->dev ? "--dev" : "--test";
    if (!bad_limit_check(&setup->bad_lines->limit, metrics->bad_lines, metrics->examples, true,
                         error) ||
        !metrics_quality(metrics, quality, error)) {
        return FAIL_WITHIN(error, "%s", option);
    }
    if (metrics->examples == 0) {
        return FAIL(error, STATUS_INVALID, "%s holds no examples", option);
    }
    if (isnan(quality->auc)) {
        log_warning("every example of %s has the same label, so there is no AUC", option);
    } else if (setup->features.group && isnan(quality->group_auc)) {
        log_warning("no group of %s has both labels, so there is no group AUC", option);
    }
    return true;
}
