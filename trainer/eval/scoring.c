#include "trainer/eval/scoring.h"

#include "common/checkpoint/quality.h"
#include "common/model/backend/device.h"
#include "common/model/pulls.h"
#include "trainer/loader/data_loader.h"

/* One thread's memory. */
struct workspace {
    struct pass pass;
    struct exchange exchange;
};

struct scorer {
    const struct scoring *scoring;
    struct client *client;
    float *weights;
    struct workspace *workspaces;
};

static bool score_batch(void *context, size_t thread, struct batch *batch, struct error *error)
{
    const struct scorer *scorer = context;
    const struct model *model = scorer->scoring->model;
    struct workspace *workspace = &scorer->workspaces[thread];
    struct exchange *exchange = &workspace->exchange;
    batch->logits.count = 0;
    if (batch->examples == 0) {
        return true;
    }
    const float *logits;
    exchange->exact = true;
    exchange->pulls.count = 0;
    TRY(pulls_add_batch(&exchange->pulls, model, batch, error));
    TRY(client_exchange(scorer->client, exchange, error));
    TRY(pulls_settle_batch(model, batch, error));
    TRY(pass_predict(&workspace->pass, batch, scorer->weights, &logits, error));
    return outputs_collect(scorer->scoring->outputs, &workspace->pass, &batch->logits, error);
}

static bool take_batches(struct scorer *scorer, struct data_loader *loader, struct error *error)
{
    const struct scoring *scoring = scorer->scoring;
    for (struct batch *batch; data_loader_take(loader, LOADER_WAIT, &batch, error);) {
        if (!batch) {
            return true;
        }
        TRY(scoring->threads > 0 || score_batch(scorer, 0, batch, error));
        TRY(scoring->take(scoring->context, batch->logits.items, batch, error));
        data_loader_release(loader, batch);
    }
    return false;
}

static bool score_batches(struct scorer *scorer, size_t threads, const struct deadline *deadline,
                          struct error *error)
{
    const struct scoring *scoring = scorer->scoring;
    struct data_plan plan = {.files = scoring->files,
                             .features = scoring->model->features,
                             .purpose = scoring->purpose,
                             .bad_lines = scoring->bad_lines,
                             .slices = 1,
                             .own = {0, 1},
                             .batch_size = EVALUATION_BATCH,
                             .epochs = 1,
                             .share = scoring->share,
                             .own_batches = UINT64_MAX};
    struct loader_task task = {scoring->threads > 0 ? score_batch : NULL, scorer};
    struct data_loader *loader =
        data_loader_create_with_task(&plan, threads, threads, task, deadline, error);
    bool ok = loader && take_batches(scorer, loader, error);
    data_loader_destroy(loader);
    return ok;
}

bool score_files(const struct scoring *scoring, struct client *client,
                 const struct deadline *deadline, struct error *error)
{
    size_t threads = MAX(scoring->threads, 1);
    struct scorer scorer = {
        scoring, client,
        .weights = allocate(schema_dense_count(&scoring->model->schema), sizeof(float), error),
        .workspaces = allocate(threads, sizeof(struct workspace), error)};
    for (size_t i = 0; scorer.workspaces && i < threads; i++) {
        pass_init(&scorer.workspaces[i].pass, scoring->model, device_backend());
    }
    struct exchange dense_pull = {.dense = scorer.weights, .exact = true};
    bool ok = scorer.weights && scorer.workspaces && client_exchange(client, &dense_pull, error) &&
              score_batches(&scorer, threads, deadline, error);
    for (size_t i = 0; scorer.workspaces && i < threads; i++) {
        pass_close(&scorer.workspaces[i].pass);
        free(scorer.workspaces[i].exchange.pulls.items);
    }
    free(scorer.workspaces);
    free(scorer.weights);
    return ok;
}
