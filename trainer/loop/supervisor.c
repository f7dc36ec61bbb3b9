#include "trainer/loop/supervisor.h"

#include <assert.h>

static bool log_steps(struct supervisor *supervisor, struct error *error)
{
    struct training_log *log = &supervisor->session->log;
    if (supervisor->workers) {
        log->place = worker_pool_place(supervisor->workers);
    }
    for (size_t i = 0; i < supervisor->update.step_count; i++) {
        TRY(training_log_step(log, supervisor->update.steps[i], error));
    }
    return training_log_flush(log, error);
}

static void follow_the_end(struct supervisor *supervisor)
{
    struct member *member = supervisor->session->control.member;
    struct training_log *log = &supervisor->session->log;
    if (!supervisor->update.retired || supervisor->all_trained) {
        return;
    }
    if (member && !supervisor->reported) {
        member_report_trained(member);
        supervisor->reported = true;
    }
    supervisor->all_trained = !member || member_totals(member, &(struct totals){0});
    /* A step is logged before it is applied, so training ends only now. */
    if (supervisor->all_trained && supervisor->async.front) {
        log->position.seconds = clock_seconds() - log->start_s;
    }
}

static void follow_validator(struct supervisor *supervisor)
{
    async_follow_validator(&supervisor->async);
    if (supervisor->workers && supervisor->session->validator.stops) {
        worker_pool_halt(supervisor->workers);
    }
}

static bool calls_pauses(const struct session *session)
{
    return saver_saves(&session->saver) || session->publisher.publication.client ||
           validator_leads(&session->validator);
}

static bool is_time_to_save(struct supervisor *supervisor)
{
    struct session *session = supervisor->session;
    return saver_saves(&session->saver) &&
           (supervisor->save_wanted || saver_is_due_by_clock(&session->saver) ||
            job_control_stop_status(&session->control));
}

static uint64_t next_multiple(uint64_t reached, uint64_t steps)
{
    return steps == UNSET ? UINT64_MAX : (reached / steps + 1) * steps;
}

/* Has the tracker hold this trainer back at the next save or evaluation. */
static void plan_pauses(struct supervisor *supervisor, struct progress_limit reached)
{
    const struct session *session = supervisor->session;
    const struct job *job = session->setup.job;
    struct progress_limit *evaluation = &supervisor->next_evaluation;
    bool evaluates = validator_leads(&session->validator) && !session->validator.stops;
    supervisor->next_save =
        next_multiple(reached.steps, saver_saves(&session->saver) ? job->saving.save_steps : UNSET);
    supervisor->next_publication = next_multiple(
        reached.steps, session->publisher.is_periodic ? job->saving.publish_steps : UNSET);
    evaluation->steps =
        next_multiple(reached.steps, evaluates ? job->evaluation.validation_steps : UNSET);
    evaluation->epoch = evaluates ? MAX(reached.epoch + 1, evaluation->epoch) : UINT64_MAX;
    uint64_t next_cut = MIN(supervisor->next_save, supervisor->next_publication);
    tracker_set_limit(supervisor->async.tracker,
                      (struct progress_limit){MIN(next_cut, evaluation->steps), evaluation->epoch});
}

/* Every trainer is at rest. The save at the job's end is not the supervisor's. */
static bool use_pause(struct supervisor *supervisor, struct error *error)
{
    struct session *session = supervisor->session;
    struct progress_tracker *tracker = supervisor->async.tracker;
    bool is_last = supervisor->pause == PAUSE_LAST_CALLED;
    struct progress_limit reached = tracker_reached(tracker);
    tracker_read_cut(tracker, &session->end);
    if (is_last || reached.steps >= supervisor->next_evaluation.steps ||
        reached.epoch >= supervisor->next_evaluation.epoch) {
        TRY(validator_run(&session->validator, &session->saver, &session->log, &session->end,
                          error));
    }
    if (!is_last && (reached.steps >= supervisor->next_publication ||
                     publisher_is_due_by_clock(&session->publisher))) {
        TRY(publisher_publish(&session->publisher, &session->end, error));
    }
    if (!is_last && (reached.steps >= supervisor->next_save || is_time_to_save(supervisor))) {
        TRY(saver_save(&session->saver, &session->end, error));
    }
    plan_pauses(supervisor, reached);
    follow_validator(supervisor);
    TRY(tracker_ask_pause(tracker, false, error));
    supervisor->save_wanted = false;
    supervisor->pause = is_last ? PAUSE_LAST_OVER : PAUSE_NONE;
    return true;
}

static bool tend_pauses(struct supervisor *supervisor, struct error *error)
{
    assert(supervisor->pause != PAUSE_LAST_OVER);
    const struct deadline *deadline = job_control_deadline(&supervisor->session->control);
    if (supervisor->pause == PAUSE_NONE) {
        if (supervisor->all_trained || supervisor->update.at_limit || is_time_to_save(supervisor) ||
            publisher_is_due_by_clock(&supervisor->session->publisher)) {
            supervisor->pause = supervisor->all_trained ? PAUSE_LAST_CALLED : PAUSE_CALLED;
            supervisor->pause_wait = wait_begin_for_trainers(deadline);
            TRY(tracker_ask_pause(supervisor->async.tracker, true, error));
        }
        return true;
    }
    if (supervisor->update.has_cut) {
        return use_pause(supervisor, error);
    }
    /* The coordinator keeps the deadline of a trainer that it names. */
    if (deadline->held_up && atomic_load(deadline->held_up)) {
        supervisor->pause_wait = wait_begin_for_trainers(deadline);
    }
    return wait_continue(&supervisor->pause_wait, "the batches in flight, to save or evaluate",
                         error);
}

static bool take_turn(struct supervisor *supervisor, bool waits, struct error *error)
{
    TRY(tracker_update(supervisor->async.tracker, waits, &supervisor->update, error));
    TRY(log_steps(supervisor, error));
    TRY(async_follow_progress(&supervisor->async, &supervisor->update, error));
    follow_validator(supervisor);
    follow_the_end(supervisor);
    return !calls_pauses(supervisor->session) || tend_pauses(supervisor, error);
}

bool supervisor_poll(struct supervisor *supervisor, struct error *error)
{
    TRY(take_turn(supervisor, false, error));
    while (supervisor->pause == PAUSE_CALLED) {
        TRY(take_turn(supervisor, true, error));
    }
    return true;
}

bool supervisor_finish(struct supervisor *supervisor, struct error *error)
{
    bool ends_in_pause = calls_pauses(supervisor->session);
    while (ends_in_pause ? supervisor->pause != PAUSE_LAST_OVER : !supervisor->all_trained) {
        TRY(take_turn(supervisor, true, error));
    }
    return true;
}

bool supervisor_init(struct supervisor *supervisor, struct session *session, struct error *error)
{
    *supervisor = (struct supervisor){.session = session};
    TRY(async_init(&supervisor->async, session, error));
    if (calls_pauses(session)) {
        supervisor->next_evaluation.epoch =
            position_offset(&session->start.position, session->setup.slices.begin).epoch + 1;
        plan_pauses(supervisor, tracker_reached(supervisor->async.tracker));
    }
    return true;
}

void supervisor_close(struct supervisor *supervisor)
{
    worker_pool_destroy(supervisor->workers);
    async_close(&supervisor->async);
}
