#include "trainer/eval/scoring.h"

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
    TRY(pulls_add_batch(&exchange->pulls, scoring->model, batch, error));
    TRY(client_exchange(scorer->client, exchange, error));
    TRY(pulls_settle_batch(scoring->model, batch, error));
    if (batch->examples > 0) {
        TRY(pass_predict(&scorer->pass, batch, scorer->weights, &logits, error));
    }
    return scoring->take(scoring->context, logits, batch, error);
}

static bool score_batches(struct scorer *scorer, struct error *error)
{
    for (struct batch *batch; data_loader_take(scorer->loader, LOADER_WAIT, &batch, error);) {
        if (!batch) {
            return true;
        }
        TRY(score_batch(scorer, batch, error));
        data_loader_release(scorer->loader, batch);
    }
    return false;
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
    bool ok = scorer.loader && scorer.weights && score_batches(&scorer, error);
    data_loader_destroy(scorer.loader);
    pass_close(&scorer.pass);
    free(scorer.exchange.pulls.items);
    free(scorer.weights);
    return ok;
}
