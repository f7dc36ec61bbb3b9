#include "trainer/loop/supervisor.h"

struct supervisor {
    const struct job *job;
    struct job_control *control;
    struct saver *saver;
    struct validator *validator;
    struct training_log *log;
    struct progress_tracker *tracker;
    struct async *async; /* NULL with nothing to train */
    struct progress_update news;
    bool reported;
    bool all_trained;
    bool calls_pause;
    bool is_last_pause;
    struct wait pause_wait;
    uint64_t next_save;
    struct progress_limit next_evaluation;
};

static bool log_steps(struct supervisor *supervisor, struct error *error)
{
    if (supervisor->async) {
        supervisor->log->place = async_place(supervisor->async);
    }
    for (size_t i = 0; i < supervisor->news.step_count; i++) {
        TRY(training_log_step(supervisor->log, supervisor->news.steps[i], error));
    }
    return training_log_flush(supervisor->log, error);
}

static void follow_the_end(struct supervisor *supervisor)
{
    struct member *member = supervisor->control->member;
    if (member && supervisor->news.retired && !supervisor->reported) {
        member_report_trained(member);
        supervisor->reported = true;
    }
    bool was = supervisor->all_trained;
    supervisor->all_trained =
        supervisor->news.retired && (!member || member_totals(member, &(struct totals){0}));
    /* A step is logged before it is applied. */
    if (supervisor->all_trained && !was && supervisor->async) {
        supervisor->log->position.seconds = clock_seconds() - supervisor->log->start_s;
    }
}

static bool calls_pauses(const struct supervisor *supervisor)
{
    return supervisor->saver->client || validator_leads(supervisor->validator);
}

static bool is_time_to_save(struct supervisor *supervisor)
{
    return saver_is_due_by_clock(supervisor->saver, supervisor->log) ||
           (supervisor->saver->client && job_control_stop_status(supervisor->control));
}

static uint64_t next_multiple(uint64_t reached, uint64_t steps)
{
    return steps == UNSET ? UINT64_MAX : (reached / steps + 1) * steps;
}

static void plan_pauses(struct supervisor *supervisor, struct progress_limit reach)
{
    struct progress_limit *evaluation = &supervisor->next_evaluation;
    bool evaluates = validator_leads(supervisor->validator) && !supervisor->validator->stops;
    supervisor->next_save = next_multiple(
        reach.steps, supervisor->saver->client ? supervisor->job->saving.save_steps : UNSET);
    evaluation->steps = next_multiple(
        reach.steps, evaluates ? supervisor->job->evaluation.validation_steps : UNSET);
    evaluation->epoch = evaluates ? MAX(reach.epoch + 1, evaluation->epoch) : UINT64_MAX;
    tracker_set_limit(
        supervisor->tracker,
        (struct progress_limit){MIN(supervisor->next_save, evaluation->steps), evaluation->epoch});
}

/* The save at the job's end is not the clerk's. */
static bool use_pause(struct supervisor *supervisor, const struct position *cut,
                      struct error *error)
{
    struct progress_limit reach = tracker_reach(supervisor->tracker);
    bool evaluates = supervisor->is_last_pause ||
                     reach.steps >= supervisor->next_evaluation.steps ||
                     reach.epoch >= supervisor->next_evaluation.epoch;
    bool saves = !supervisor->is_last_pause &&
                 (reach.steps >= supervisor->next_save || is_time_to_save(supervisor));
    bool ok = (!evaluates || validator_run(supervisor->validator, supervisor->saver,
                                           supervisor->log, cut, error)) &&
              (!saves || saver_save(supervisor->saver, supervisor->log, cut, error));
    plan_pauses(supervisor, reach);
    return ok;
}

static void follow_validator(struct supervisor *supervisor)
{
    if (supervisor->async && supervisor->validator->client) {
        async_steer(supervisor->async, supervisor->validator->rate_scale,
                    supervisor->validator->stops);
    }
}

static bool await_rest(struct supervisor *supervisor, struct error *error)
{
    const struct deadline *deadline = job_control_deadline(supervisor->control);
    if (deadline->held_up && atomic_load(deadline->held_up)) {
        supervisor->pause_wait = wait_begin(deadline);
    }
    return wait_continue(&supervisor->pause_wait, "the batches in flight, to save or evaluate",
                         error);
}

/* Sets *done with the cut of a pause that was called after all had trained. */
static bool tend_pauses(struct supervisor *supervisor, struct position *cut, bool *done,
                        struct error *error)
{
    if (!supervisor->calls_pause) {
        supervisor->calls_pause =
            supervisor->all_trained || supervisor->news.at_limit || is_time_to_save(supervisor);
        supervisor->is_last_pause = supervisor->all_trained;
        if (supervisor->calls_pause) {
            tracker_ask_pause(supervisor->tracker, true);
            supervisor->pause_wait = wait_begin(job_control_deadline(supervisor->control));
        }
        return true;
    }
    if (!supervisor->news.has_cut) {
        return await_rest(supervisor, error);
    }
    tracker_read_cut(supervisor->tracker, cut);
    *done = supervisor->is_last_pause;
    TRY(use_pause(supervisor, cut, error));
    follow_validator(supervisor);
    tracker_ask_pause(supervisor->tracker, false);
    supervisor->calls_pause = false;
    return true;
}

static bool supervise(struct supervisor *supervisor, struct position *end, struct error *error)
{
    for (bool done = false; !done;) {
        TRY(tracker_await_update(supervisor->tracker, &supervisor->news, error));
        TRY(log_steps(supervisor, error));
        if (supervisor->async) {
            TRY(async_follow_pause(supervisor->async, &supervisor->news, error));
        }
        follow_validator(supervisor);
        follow_the_end(supervisor);
        if (!calls_pauses(supervisor)) {
            done = supervisor->all_trained;
        } else if (!tend_pauses(supervisor, end, &done, error)) {
            return false;
        }
    }
    return true;
}

bool supervisor_run(const struct setup *setup, struct client *client, struct job_control *control,
                    struct saver *saver, struct validator *validator, struct training_log *log,
                    bool trains, struct position *end, struct error *error)
{
    struct supervisor supervisor = {
        setup->job, control,
        saver,      validator,
        log,        .tracker = tracker_create(control, setup->slices, &log->position, error)};
    bool ok = supervisor.tracker != NULL;
    if (ok && calls_pauses(&supervisor)) {
        supervisor.next_evaluation.epoch =
            position_offset(&log->position, setup->slices.begin).epoch + 1;
        plan_pauses(&supervisor, tracker_reach(supervisor.tracker));
    }
    if (ok && trains) {
        supervisor.async = async_start(setup, client, control, supervisor.tracker, &log->position,
                                       validator->client ? validator->rate_scale : 1, error);
        ok = supervisor.async != NULL;
    } else if (ok) {
        tracker_retire(supervisor.tracker, 0);
    }
    ok = ok && supervise(&supervisor, end, error);
    if (!ok) {
        job_control_fail(control, error);
    }
    async_destroy(supervisor.async);
    tracker_destroy(supervisor.tracker);
    return ok;
}
