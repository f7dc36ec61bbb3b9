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
    struct data_loader *loader;
    struct batch *lent;
};

static size_t workspace_count(const struct scoring *scoring)
{
    return MAX(scoring->threads, 1);
}

struct scorer *scorer_create(const struct scoring *scoring, struct client *client,
                             struct error *error)
{
    struct scorer *scorer = allocate(1, sizeof *scorer, error);
    if (!scorer) {
        return NULL;
    }
    *scorer = (struct scorer){
        scoring, client,
        .weights = allocate(schema_dense_count(&scoring->model->schema), sizeof(float), error),
        .workspaces = allocate(workspace_count(scoring), sizeof(struct workspace), error)};
    for (size_t i = 0; scorer->workspaces && i < workspace_count(scoring); i++) {
        pass_init(&scorer->workspaces[i].pass, scoring->model, device_backend());
    }
    struct exchange dense_pull = {.dense = scorer->weights, .exact = true};
    if (!scorer->weights || !scorer->workspaces || !client_exchange(client, &dense_pull, error)) {
        scorer_destroy(scorer);
        return NULL;
    }
    return scorer;
}

void scorer_destroy(struct scorer *scorer)
{
    if (!scorer) {
        return;
    }
    data_loader_destroy(scorer->loader);
    for (size_t i = 0; scorer->workspaces && i < workspace_count(scorer->scoring); i++) {
        pass_close(&scorer->workspaces[i].pass);
        free(scorer->workspaces[i].exchange.pulls.items);
    }
    free(scorer->workspaces);
    free(scorer->weights);
    free(scorer);
}

bool scorer_score(struct scorer *scorer, size_t thread, struct batch *batch, struct error *error)
{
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

static bool score_parsed(void *context, size_t thread, struct batch *batch, struct error *error)
{
    return scorer_score(context, thread, batch, error);
}

bool scorer_start(struct scorer *scorer, const struct deadline *deadline, struct error *error)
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
    struct loader_task task = {scoring->threads > 0 ? score_parsed : NULL, scorer};
    size_t threads = workspace_count(scoring);
    scorer->loader = data_loader_create_with_task(&plan, threads, threads, task, deadline, error);
    return scorer->loader != NULL;
}

bool scorer_next(struct scorer *scorer, const struct batch **batch, struct error *error)
{
    if (scorer->lent) {
        data_loader_release(scorer->loader, scorer->lent);
    }
    TRY(data_loader_take(scorer->loader, LOADER_WAIT, &scorer->lent, error));
    *batch = scorer->lent;
    return !scorer->lent || scorer->scoring->threads > 0 ||
           scorer_score(scorer, 0, scorer->lent, error);
}

static bool take_batches(struct scorer *scorer, struct error *error)
{
    const struct scoring *scoring = scorer->scoring;
    for (const struct batch *batch; scorer_next(scorer, &batch, error);) {
        if (!batch) {
            return true;
        }
        TRY(scoring->take(scoring->context, batch->logits.items, batch, error));
    }
    return false;
}

bool score_files(const struct scoring *scoring, struct client *client,
                 const struct deadline *deadline, struct error *error)
{
    struct scorer *scorer = scorer_create(scoring, client, error);
    bool ok = scorer && scorer_start(scorer, deadline, error) && take_batches(scorer, error);
    scorer_destroy(scorer);
    return ok;
}
