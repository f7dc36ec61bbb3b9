#include "trainer/loop/train.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "trainer/loop/supervisor.h"
#include "trainer/loop/sync.h"
#include "trainer/loop/sync_step.h"
#include "trainer/session/finish.h"

static bool is_between_epochs(const struct setup *setup, const struct position *start)
{
    uint64_t epoch = position_offset(start, setup->slices.begin).epoch;
    bool between = true;
    for (size_t slice = setup->slices.begin; slice < setup->slices.end; slice++) {
        struct data_offset offset = position_offset(start, slice);
        between &= offset.round == 0 && offset.epoch == epoch;
    }
    return between;
}

/* A pipe cannot go back to where the job starts. */
static bool check_start(const struct session *session, struct error *error)
{
    const struct setup *setup = &session->setup;
    const char *pipe = setup->train.pipe;
    if (session->arrival.replaces && !session->arrival.late) {
        if (pipe) {
            return FAIL(
                error, STATUS_FAILED,
                "it cannot take over from the trainer that died, since %s cannot be read again",
                files_display_name(pipe));
        }
        log_info("taking over from the trainer that died, after its batch %" PRIu64,
                 setup_batches_done(setup, &session->start.position));
    }
    if (pipe && !is_between_epochs(setup, &session->start.position)) {
        return FAIL(error, STATUS_REFUSED,
                    "the checkpoint is part way through %s, which cannot be read again; "
                    "--continue-from can start a new job from it",
                    files_display_name(pipe));
    }
    return true;
}

static bool supervise_workers(struct supervisor *supervisor, bool trains, struct error *error)
{
    if (trains) {
        supervisor->workers = worker_pool_start(&supervisor->async, error);
        TRY(supervisor->workers);
    } else {
        tracker_retire(supervisor->async.tracker, 0);
    }
    return supervisor_finish(supervisor, error);
}

static bool train_async(struct session *session, bool trains, struct error *error)
{
    struct supervisor supervisor;
    bool ok = supervisor_init(&supervisor, session, error) &&
              supervise_workers(&supervisor, trains, error);
    if (!ok) {
        job_control_fail(&session->control, error); /* so that the threads stop waiting */
    }
    supervisor_close(&supervisor);
    return ok;
}

static bool train_sync(struct session *session, bool trains, struct error *error)
{
    if (trains) {
        TRY(sync_train(session, error));
    }
    return sync_finish(session, error);
}

/* The job is to stop, so the save ends it, and this fails. */
static bool save_and_stop(struct session *session, struct error *error)
{
    if (session->validator.recalls) {
        job_control_stop_now(&session->control, job_control_stop_status(&session->control));
        return FAIL(error, STATUS_FAILED, "the job has ended");
    }
    if (session->setup.job->cluster.mode == MODE_SYNC) {
        return saver_save(&session->saver, &session->log.position, error);
    }
    struct supervisor supervisor;
    bool ok = supervisor_init(&supervisor, session, error) && supervisor_poll(&supervisor, error);
    supervisor_close(&supervisor);
    return ok;
}

bool train_job(struct session *session, struct error *error)
{
    const struct setup *setup = &session->setup;
    TRY(session_start(session, error));
    if (setup->assignment.hands_over && setup->job->cluster.mode == MODE_SYNC) {
        TRY(sync_evaluate_if_due(session, error)); /* the handover may have cut one short */
    }
    if (setup->assignment.only_saves) {
        return !setup_is_chief(setup) || save_and_stop(session, error);
    }
    if (session->arrival.late && !setup_is_chief(setup)) {
        log_info("an earlier process finished this share, so this one has nothing left to do");
        return true;
    }
    TRY(check_start(session, error));
    atomic_store(&session->control.saves_on_stop, saver_saves(&session->saver));

    bool trains = !session->arrival.late && !session->validator.stops &&
                  setup_has_work(setup, &session->start.position);
    if (!trains && session->resumes) {
        log_warning("the checkpoint has reached %s, so nothing is trained here",
                    session->validator.stops ? "--early-stop" : "--epochs or --steps");
    }
    TRY(!trains || job_files_fetch_seek_points(&session->files, setup->slices,
                                               &session->start.position, error));
    TRY(setup->job->cluster.mode == MODE_SYNC ? train_sync(session, trains, error)
                                              : train_async(session, trains, error));
    TRY(training_log_sync(&session->log, error));
    return !setup_is_chief(setup) || finish_job(session, error);
}
