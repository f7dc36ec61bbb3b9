/* A round: compute each own slice's gradient, add up the subtrees that are whole here, and make one
 * exchange that carries the gradients out and the next round's weights back.
 *
 * Every trainer gets the same result for a round, so all agree, with no further message, on the
 * step count and on when an epoch and the job end. A trainer whose slices have run dry pushes empty
 * gradients until the others' have too. */
#include "trainer/loop/sync.h"

#include "common/base/pool.h"
#include "common/model/backend/device.h"
#include "common/model/pass.h"
#include "common/model/pulls.h"
#include "trainer/loader/data_loader.h"

struct slice {
    struct batch *batch; /* NULL once this trainer is dry */
    struct push push;
};

struct sync {
    const struct setup *setup;
    struct client *client;
    struct saver *saver;
    struct validator *validator;
    struct training_log *log;
    struct data_loader *loader;
    struct pool *pool;
    size_t worker_count;
    struct pass *passes;
    size_t slice_count;
    struct slice *slices;
    struct push **sums;
    struct gradient scratch;
    struct exchange exchange;
    struct batch_place place;
    bool end_of_epoch;
};

/* Takes the next round's batches, and asks for their rows. */
static bool take_batches(struct sync *sync, struct error *error)
{
    sync->end_of_epoch = true;
    for (size_t i = 0; i < sync->slice_count; i++) {
        struct batch **batch = &sync->slices[i].batch;
        TRY(data_loader_take(sync->loader, LOADER_WAIT, batch, error));
        TRY(pulls_add_batch(&sync->exchange.pulls, &sync->setup->model, *batch, error));
        sync->end_of_epoch = sync->end_of_epoch && (*batch)->place.end_of_epoch;
        sync->place = i == 0 ? (*batch)->place : sync->place;
    }
    return true;
}

static bool compute_slice(void *context, size_t worker, size_t index, struct error *error)
{
    struct sync *sync = context;
    struct slice *slice = &sync->slices[index];
    struct push *push = &slice->push;
    push->first_slice = (uint32_t)(sync->setup->slices.begin + index);
    push->slices = 1;
    push->end_of_epoch = sync->end_of_epoch;
    push->bad_lines = slice->batch ? bad_lines_in(slice->batch) : 0;
    sync->sums[index] = push;
    if (!slice->batch) {
        gradient_clear(&push->gradient);
        return true;
    }
    struct pass *pass = &sync->passes[worker];
    bool ok = pulls_settle_batch(pass->model, slice->batch, error) &&
              pass_differentiate(pass, slice->batch, sync->exchange.dense, &push->gradient, error);
    if (ok) {
        progressive_window_add(sync->setup->window, pass, slice->batch);
    }
    data_loader_release(sync->loader, slice->batch);
    slice->batch = NULL;
    return ok;
}

static bool compute_pushes(struct sync *sync, struct error *error)
{
    struct exchange *exchange = &sync->exchange;
    exchange->push_count = sync->slice_count;
    TRY(pool_run(sync->pool, compute_slice, sync, sync->slice_count, error));
    TRY(slice_tree_sum(sync->sums, &exchange->push_count,
                       (uint32_t)sync->setup->job->cluster.slices, &sync->scratch,
                       &sync->setup->model.schema, error));
    for (size_t i = 0; i < exchange->push_count; i++) {
        TRY(gradient_check(&sync->sums[i]->gradient, sync->log->position.steps + 1, error));
    }
    return true;
}

/* A pipe may fall silent for long. The gradient in hand does not wait for it, nor does a save. */
static bool input_is_ready(struct sync *sync)
{
    return !sync->setup->train.pipe ||
           data_loader_await(sync->loader, sync->slice_count, WAIT_CHECK_MS);
}

static bool pull_batches(struct sync *sync, struct error *error)
{
    struct exchange *exchange = &sync->exchange;
    while (!input_is_ready(sync)) {
        TRY(training_log_flush(sync->log, error));
        TRY(saver_poll(sync->saver, sync->log, error));
    }
    exchange->push_count = 0;
    exchange->pulls.count = 0;
    TRY(take_batches(sync, error));
    return client_exchange(sync->client, exchange, error);
}

static bool run_round(struct sync *sync, struct error *error)
{
    struct exchange *exchange = &sync->exchange;
    struct training_log *log = sync->log;
    if (!sync->end_of_epoch && !sync->slices[0].batch && !pull_batches(sync, error)) {
        return false;
    }
    log->place = sync->place;
    exchange->pulls.count = 0;
    bool may_be_last = log->position.steps + 1 == sync->setup->job->training.steps;
    TRY(compute_pushes(sync, error));
    if (!sync->end_of_epoch && !may_be_last && input_is_ready(sync)) {
        TRY(take_batches(sync, error));
    }
    TRY(client_exchange(sync->client, exchange, error));
    struct round_result result = exchange->result;
    return result.examples == 0 ? training_log_skip_lines(log, result.bad_lines, error)
                                : training_log_step(log,
                                                    (struct loss){result.examples, result.loss,
                                                                  .bad_lines = result.bad_lines},
                                                    error);
}

static bool run_epochs(struct sync *sync, struct error *error)
{
    const struct job *job = sync->setup->job;
    struct training_log *log = sync->log;
    struct position *position = &log->position;
    while (position->epoch < job->training.epochs && position->steps < job->training.steps &&
           !sync->validator->stops) {
        TRY(saver_poll(sync->saver, log, error));
        TRY(run_round(sync, error));
        position->round++;
        if (sync->exchange.result.end_of_epoch) {
            log->epoch_examples = position->epoch == 0 ? position->examples : log->epoch_examples;
            position->epoch = position->examples > 0 ? position->epoch + 1 : job->training.epochs;
            position->round = 0;
            sync->end_of_epoch = false;
        }
        bool due = position->round == 0 || position->steps % job->evaluation.validation_steps == 0;
        if (due && position->examples > 0 &&
            !validator_run(sync->validator, sync->saver, log, position, error)) {
            return false;
        }
    }
    return true;
}

static bool open_sync(struct sync *sync, const struct deadline *deadline, struct error *error)
{
    const struct setup *setup = sync->setup;
    size_t slice_count = setup->slices.end - setup->slices.begin;
    size_t workers = MIN(setup->job->cluster.threads, slice_count);
    struct data_plan plan = setup_training_plan(setup, &sync->log->position);
    sync->loader = data_loader_create(&plan, workers, slice_count, deadline, error);
    sync->pool = pool_create(workers, error);
    sync->passes = allocate(workers, sizeof *sync->passes, error);
    sync->slices = allocate(slice_count, sizeof *sync->slices, error);
    sync->sums = allocate(slice_count, sizeof(struct push *), error);
    sync->exchange.pushes = sync->sums;
    sync->exchange.dense = allocate(schema_dense_count(&setup->model.schema), sizeof(float), error);
    if (!sync->loader || !sync->pool || !sync->passes || !sync->slices || !sync->sums ||
        !sync->exchange.dense) {
        return false;
    }
    sync->slice_count = slice_count;
    for (; sync->worker_count < workers; sync->worker_count++) {
        pass_init(&sync->passes[sync->worker_count], &setup->model, device_backend());
    }
    return true;
}

static void close_sync(struct sync *sync)
{
    pool_destroy(sync->pool);
    data_loader_destroy(sync->loader);
    for (size_t i = 0; i < sync->worker_count; i++) {
        pass_close(&sync->passes[i]);
    }
    for (size_t i = 0; i < sync->slice_count; i++) {
        gradient_close(&sync->slices[i].push.gradient);
    }
    gradient_close(&sync->scratch);
    free(sync->passes);
    free(sync->slices);
    free(sync->sums);
    free(sync->exchange.pulls.items);
    free(sync->exchange.dense);
}

bool sync_train(const struct setup *setup, struct client *client, const struct deadline *deadline,
                struct saver *saver, struct validator *validator, struct training_log *log,
                struct error *error)
{
    struct sync sync = {
        .setup = setup, .client = client, .saver = saver, .validator = validator, .log = log};
    bool ok = open_sync(&sync, deadline, error) && run_epochs(&sync, error);
    close_sync(&sync);
    return ok;
}
