#include "trainer/library/steps.h"

static bool is_sync(const struct steps *steps)
{
    return steps->session.setup.job->cluster.mode == MODE_SYNC;
}

bool steps_start(struct steps *steps, struct sounder_place *place, struct error *error)
{
    struct session *session = &steps->session;
    const struct setup *setup = &session->setup;
    TRY(session_join(session, (struct member_config){.kernels = ""}, error));
    TRY(session_start(session, error));
    TRY(embeddings_init(&steps->embeddings, &setup->model.schema, error));
    steps->finished = session->arrival.late;
    session->end = session->start.position;
    *place =
        (struct sounder_place){.steps = setup_batches_done(setup, &session->start.position),
                               .slices = (uint32_t)setup->job->cluster.slices,
                               .first_slice = (uint32_t)setup->slices.begin,
                               .own_slices = (uint32_t)(setup->slices.end - setup->slices.begin),
                               .finished = steps->finished};
    if (is_sync(steps)) {
        return sync_step_init(&steps->step, session, error);
    }
    TRY(supervisor_init(&steps->supervisor, session, error));
    return async_connect(&steps->supervisor.async, false, error);
}

void steps_close(struct steps *steps)
{
    struct session *session = &steps->session;
    if (!steps->finished) {
        job_control_end(&session->control, EXIT_RETRY, "the program left without finishing");
    } else if (setup_is_chief(&session->setup)) {
        job_control_end(&session->control, EXIT_DONE, "done");
    }
    supervisor_close(&steps->supervisor);
    sync_step_close(&steps->step);
    gradient_close(&steps->gradient);
    embeddings_close(&steps->embeddings);
    session_stop(session);
    session_close(session);
}

/* Saves if that is due. After a request to stop, it ends the job and fails. */
static bool poll_session(struct steps *steps, struct error *error)
{
    struct session *session = &steps->session;
    if (!steps->finished) {
        return is_sync(steps) ? session_save_if_due(session, error)
                              : supervisor_poll(&steps->supervisor, error);
    }
    int stop_status = saver_saves(&session->saver) ? job_control_stop_status(&session->control) : 0;
    if (stop_status) {
        job_control_stop_now(&session->control, stop_status);
        return FAIL(error, STATUS_FAILED, "the job has ended");
    }
    return true;
}

static bool await_permit(struct steps *steps, enum permit *permit, struct error *error)
{
    struct async *async = &steps->supervisor.async;
    TRY(tracker_ask_permit(async->tracker, steps->batches, permit, error));
    if (*permit != PERMIT_PENDING) {
        return true;
    }
    *permit = PERMIT_GRANTED;
    TRY(async_drain(async, error));
    TRY(tracker_await_permit(async->tracker, steps->batches, error));
    return poll_session(steps, error);
}

bool steps_pull(struct steps *steps, const struct sounder_rows *rows, float *dense,
                struct error *error)
{
    struct async *async = &steps->supervisor.async;
    TRY(poll_session(steps, error));
    if (is_sync(steps) || steps->finished) {
        return embeddings_pull(&steps->embeddings, steps->session.client, rows, dense, error);
    }
    enum permit permit;
    TRY(await_permit(steps, &permit, error));
    bool shares = dense && steps->shares_weights && !async_refreshes_weights(async, permit);
    TRY(communicator_await_fresh(async->communicator, error));
    TRY(embeddings_pull(&steps->embeddings, async->front, rows, shares ? NULL : dense, error));
    if (shares) {
        steps->embeddings.version =
            MIN(steps->embeddings.version, atomic_load(&async->weights->version));
        array_copy(dense, 0, async->weights->values, schema_dense_count(steps->embeddings.schema),
                   sizeof(float));
        steps->shares_weights = false;
    }
    return true;
}

static void scale(struct floats *values, float factor)
{
    for (size_t i = 0; i < values->count; i++) {
        values->items[i] *= factor;
    }
}

bool steps_take_gradient(struct steps *steps, const struct sounder_gradient *gradient,
                         struct error *error)
{
    const struct schema *schema = steps->embeddings.schema;
    double clip_norm = steps->session.setup.job->optimizer.clip_norm;
    struct gradient *own =
        is_sync(steps) ? &steps->step.pushes[steps->pushed_slices].gradient : &steps->gradient;
    uint64_t done = is_sync(steps) ? steps->session.log.position.steps
                                   : steps->supervisor.async.batches_done + steps->batches;
    if (steps->finished) {
        return FAIL(error, STATUS_INVALID, "this trainer has finished");
    }
    TRY(embeddings_take_gradient(&steps->embeddings, gradient, own, error));
    TRY(gradient_check(own, done + 1, error));
    if (own->examples > 0 && clip_norm > 0) {
        gradient_clip(own, schema, clip_norm * (double)own->examples);
    }
    /* The communicator takes means. */
    for (size_t t = 0; !is_sync(steps) && own->examples > 0 && t <= schema->table_count; t++) {
        scale(t < schema->table_count ? &own->tables[t].values : &own->dense,
              1 / (float)own->examples);
    }
    return true;
}

/* The slices that have not been pushed are empty. */
static bool end_round(struct steps *steps, bool finished, struct error *error)
{
    for (size_t i = steps->pushed_slices; i < steps->step.slice_count; i++) {
        gradient_clear(&steps->step.pushes[i].gradient);
    }
    steps->pushed_slices = 0;
    TRY(sync_step_sum(&steps->step, finished, error));
    TRY(sync_step_exchange(&steps->step, error));
    return poll_session(steps, error);
}

/* The program's data is its own, so a push counts as the next round of one endless epoch. */
static bool submit_batch(struct steps *steps, struct error *error)
{
    struct async *async = &steps->supervisor.async;
    struct loss loss = {.examples = steps->gradient.examples, .sum = steps->gradient.loss};
    uint64_t number = steps->batches++;
    struct in_flight_batch in_flight = {.slice = (uint32_t)steps->session.setup.slices.begin,
                                        .round = async->batches_done + number,
                                        .examples = loss.examples};
    bool begun;
    TRY(tracker_try_begin(async->tracker, number, in_flight, &begun, error));
    if (!begun) {
        TRY(async_drain(async, error));
        TRY(tracker_begin(async->tracker, number, in_flight, error));
    }
    TRY(tracker_finish(async->tracker, number, loss, error));
    steps->gradient.version = steps->embeddings.version;
    return communicator_submit(async->communicator, 0, number, &steps->gradient, error);
}

bool steps_push(struct steps *steps, struct error *error)
{
    if (is_sync(steps)) {
        return ++steps->pushed_slices < steps->step.slice_count || end_round(steps, false, error);
    }
    steps->shares_weights = steps->gradient.examples > 0;
    if (steps->gradient.examples > 0) {
        TRY(submit_batch(steps, error));
    }
    return poll_session(steps, error);
}

bool steps_wait(struct steps *steps, struct error *error)
{
    steps->shares_weights = false;
    return is_sync(steps) || async_drain(&steps->supervisor.async, error);
}

bool steps_begin_save(struct steps *steps, struct error *error)
{
    struct session *session = &steps->session;
    TRY(steps_wait(steps, error));
    if (!saver_saves(&session->saver)) {
        return true;
    }
    if (is_sync(steps) || steps->finished) {
        return saver_save(&session->saver, is_sync(steps) ? &session->log.position : &session->end,
                          error);
    }
    steps->supervisor.save_wanted = true;
    return poll_session(steps, error);
}

/* A sync trainer pushes empty gradients until all have finished. */
static bool await_the_others(struct steps *steps, struct error *error)
{
    if (!is_sync(steps)) {
        tracker_retire(steps->supervisor.async.tracker, 0);
        return supervisor_finish(&steps->supervisor, error);
    }
    while (!steps->finished && !steps->step.exchange.result.end_of_epoch) {
        TRY(end_round(steps, true, error));
    }
    return sync_finish(&steps->session, error);
}

bool steps_finish(struct steps *steps, struct error *error)
{
    struct session *session = &steps->session;
    struct member *member = session->control.member;
    TRY(steps_wait(steps, error));
    if (!await_the_others(steps, error)) {
        /* The chief may end the job before this trainer has heard that all have finished. */
        bool has_ended = member && atomic_load(member_deadline(member)->abandoned);
        TRY(has_ended && member_await_end(member).exit_status == EXIT_DONE);
    }
    TRY(training_log_sync(&session->log, error));
    TRY(saver_finish(&session->saver, &session->end, error));
    TRY(publisher_finish(&session->publisher, &session->end, error));
    steps->finished = true;
    return true;
}
