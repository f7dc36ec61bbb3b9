/* A round: compute each own slice's gradient, add up the subtrees that are whole here, and make one
 * exchange that carries the gradients out and the next round's weights back.
 *
 * Every trainer gets the same result for a round, so all agree, with no further message, on the
 * step count and on when an epoch and the job end. A trainer whose slices have reached the end of
 * the epoch pushes empty gradients until the others' have too. */
#include "trainer/loop/sync.h"

#include <assert.h>
#include <stdlib.h>

#include "common/base/pool.h"
#include "common/model/backend/device.h"
#include "common/model/pass.h"
#include "common/model/pulls.h"
#include "trainer/loader/data_loader.h"
#include "trainer/loop/sync_step.h"

struct sync {
    struct session *session;
    struct sync_step step;
    struct data_loader *loader;
    struct pool *pool;
    size_t pass_count;
    struct pass *passes;    /* one for each thread */
    struct batch **batches; /* one for each slice; NULL once it has been computed */
    struct batch_place place;
    bool end_of_epoch;
};

/* Takes the next round's batches, and asks for their embeddings. */
static bool take_batches(struct sync *sync, struct error *error)
{
    assert(sync->step.slice_count > 0);
    sync->end_of_epoch = true;
    for (size_t i = 0; i < sync->step.slice_count; i++) {
        TRY(data_loader_take(sync->loader, LOADER_WAIT, &sync->batches[i], error));
        TRY(pulls_add_batch(&sync->step.exchange.pulls, &sync->session->setup.model,
                            sync->batches[i], error));
        sync->end_of_epoch &= sync->batches[i]->place.end_of_epoch;
    }
    sync->place = sync->batches[0]->place;
    return true;
}

static bool compute_slice(void *context, size_t thread, size_t index, struct error *error)
{
    struct sync *sync = context;
    struct batch *batch = sync->batches[index];
    struct push *push = &sync->step.pushes[index];
    push->bad_lines = batch ? bad_lines_in(batch) : 0;
    if (!batch) {
        gradient_clear(&push->gradient);
        return true;
    }
    struct pass *pass = &sync->passes[thread];
    TRY(pulls_settle_batch(pass->model, batch, error));
    TRY(pass_differentiate(pass, batch, sync->step.exchange.dense, &push->gradient, error));
    progressive_window_add(sync->session->setup.window, pass, batch);
    data_loader_release(sync->loader, batch);
    sync->batches[index] = NULL;
    return true;
}

/* A pipe may fall silent for long. The gradient in hand does not wait for it, nor does a save. */
static bool input_is_ready(struct sync *sync)
{
    return !sync->session->setup.train.pipe ||
           data_loader_await(sync->loader, sync->step.slice_count, WAIT_CHECK_MS);
}

/* For a round whose pulls could not go with the push before. */
static bool pull_batches(struct sync *sync, struct error *error)
{
    struct session *session = sync->session;
    struct exchange *exchange = &sync->step.exchange;
    while (!input_is_ready(sync)) {
        TRY(training_log_flush(&session->log, error));
        TRY(session_save_if_due(session, error));
    }
    exchange->push_count = 0;
    exchange->pulls.count = 0;
    TRY(take_batches(sync, error));
    TRY(client_exchange(session->client, exchange, error));
    session->version = exchange->version;
    return true;
}

static bool run_round(struct sync *sync, struct error *error)
{
    struct session *session = sync->session;
    if (!sync->end_of_epoch && !sync->batches[0]) {
        TRY(pull_batches(sync, error));
    }
    session->log.place = sync->place;
    TRY(pool_run(sync->pool, compute_slice, sync, sync->step.slice_count, error));
    TRY(sync_step_sum(&sync->step, sync->end_of_epoch, error));

    sync->step.exchange.pulls.count = 0;
    bool may_be_last = session->log.position.steps + 1 == session->setup.job->training.steps;
    if (!sync->end_of_epoch && !may_be_last && input_is_ready(sync)) {
        TRY(take_batches(sync, error));
    }
    return sync_step_exchange(&sync->step, error);
}

bool sync_evaluate_if_due(struct session *session, struct error *error)
{
    const struct position *position = &session->log.position;
    bool due = position->round == 0 ||
               position->steps % session->setup.job->evaluation.validation_steps == 0;
    return !due || position->examples == 0 ||
           validator_run(&session->validator, &session->saver, &session->log, position, error);
}

static bool run_epochs(struct sync *sync, struct error *error)
{
    struct session *session = sync->session;
    const struct training_settings *training = &session->setup.job->training;
    struct training_log *log = &session->log;
    struct position *position = &log->position;
    while (position->epoch < training->epochs && position->steps < training->steps &&
           !session->validator.stops) {
        TRY(session_save_if_due(session, error));
        if (session->control.member && setup_is_chief(&session->setup)) {
            TRY(member_allow_handover(session->control.member, error));
        }
        TRY(run_round(sync, error));
        position->round++;
        if (sync->step.exchange.result.end_of_epoch) {
            log->epoch_examples = position->epoch == 0 ? position->examples : log->epoch_examples;
            position->epoch = position->examples > 0 ? position->epoch + 1 : training->epochs;
            position->round = 0;
            sync->end_of_epoch = false;
        }
        session->version = sync->step.exchange.version;
        TRY(sync_evaluate_if_due(session, error));
    }
    return true;
}

static bool open_sync(struct sync *sync, struct error *error)
{
    struct session *session = sync->session;
    const struct setup *setup = &session->setup;
    TRY(sync_step_init(&sync->step, session, error));
    size_t slices = sync->step.slice_count;
    size_t threads = MIN(setup->job->cluster.threads, slices);
    struct data_plan plan = setup_training_plan(setup, &session->log.position);

    sync->loader =
        data_loader_create(&plan, threads, slices, job_control_deadline(&session->control), error);
    sync->pool = pool_create(threads, error);
    sync->step.adder.pool = sync->pool;
    sync->step.exchange.pool = sync->pool;
    sync->passes = allocate(threads, sizeof(struct pass), error);
    sync->batches = allocate(slices, sizeof(struct batch *), error);
    sync->step.exchange.dense =
        allocate(schema_dense_count(&setup->model.schema), sizeof(float), error);
    TRY(sync->loader && sync->pool && sync->passes && sync->batches && sync->step.exchange.dense);
    for (; sync->pass_count < threads; sync->pass_count++) {
        pass_init(&sync->passes[sync->pass_count], &setup->model, device_backend());
    }
    return true;
}

bool sync_train(struct session *session, struct error *error)
{
    struct sync sync = {.session = session};
    bool ok = open_sync(&sync, error) && run_epochs(&sync, error);
    pool_destroy(sync.pool);
    data_loader_destroy(sync.loader);
    for (size_t i = 0; i < sync.pass_count; i++) {
        pass_close(&sync.passes[i]);
    }
    free(sync.passes);
    free(sync.batches);
    free(sync.step.exchange.dense);
    sync_step_close(&sync.step);
    return ok;
}
