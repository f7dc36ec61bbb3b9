#include "trainer/loop/progress_tracker.h"

#include <stdlib.h>

#include "common/base/random.h"
#include "common/cluster/job_progress.h"

enum {
    UPDATE_MS = 20
};

/* What the coordinator would keep. */
struct local_coordinator {
    struct monitor monitor;
    struct trainer_progress progress;
    struct job_progress job_progress;
    struct trainer_progress_message heartbeat;
    struct job_progress_message cluster_state;
};

struct progress_tracker {
    struct job_control *control;
    struct local_coordinator *lone; /* NULL in a cluster */
    struct monitor *monitor;        /* guards the rest */
    struct trainer_progress *progress;
    uint64_t first; /* the reported number for batch 0 */
    struct progress_limit limit;
    uint64_t wanted_epoch;
    bool at_limit;
    bool retired;
    bool urgent; /* the supervisor should not wait */
};

/* Reports and answers until there is nothing more to say, as the member and the coordinator would.
 */
static bool coordinate_locally(struct local_coordinator *lone, struct error *error)
{
    struct trainer_progress *progress = &lone->progress;
    struct job_progress *job = &lone->job_progress;
    for (bool urgent = true; urgent;) {
        TRY(job_progress_add_report(job, 0, trainer_progress_write(progress, &lone->heartbeat),
                                    error));
        job->pause_wanted = progress->pause_wanted;
        if (job_progress_refresh(job, clock_ms()) ||
            job_progress_granted(job, 0) != progress->granted ||
            job->staleness_control.window != progress->window) {
            pthread_cond_broadcast(&lone->monitor.changed);
        }
        TRY(trainer_progress_read(progress, job_progress_write(job, 0, &lone->cluster_state),
                                  &urgent, error));
    }
    return true;
}

struct progress_tracker *tracker_create(struct job_control *control, struct range slices,
                                        const struct position *start,
                                        struct permit_terms permit_terms, struct error *error)
{
    struct progress_tracker *tracker = allocate(1, sizeof *tracker, error);
    struct local_coordinator *lone = control->member ? NULL : allocate(1, sizeof *lone, error);
    if (!tracker || (!control->member && !lone)) {
        free(tracker);
        free(lone);
        return NULL;
    }
    *tracker = (struct progress_tracker){
        .control = control, .lone = lone, .limit = {UINT64_MAX, UINT64_MAX}};
    if (lone) {
        lone->monitor = MONITOR_INIT;
        lone->progress.max_staleness = UINT64_MAX;
        trainer_progress_open(&lone->progress, slices, start, start->steps);
        job_progress_open(&lone->job_progress, 1, start);
        lone->progress.window = lone->job_progress.staleness_control.window;
        tracker->monitor = &lone->monitor;
        tracker->progress = &lone->progress;
    } else {
        tracker->progress = member_trainer_progress(control->member, &tracker->monitor);
    }
    monitor_enter(tracker->monitor);
    tracker->first = tracker->progress->offsets.begun;
    tracker->progress->permit_terms = permit_terms;
    monitor_leave(tracker->monitor);
    return tracker;
}

void tracker_destroy(struct progress_tracker *tracker)
{
    if (tracker && tracker->lone) {
        trainer_progress_close(&tracker->lone->progress);
        job_progress_close(&tracker->lone->job_progress);
        free(tracker->lone);
    }
    free(tracker);
}

/* The caller is in the monitor. */
static void post(struct progress_tracker *tracker, bool urgent)
{
    if (tracker->control->member) {
        member_post_trainer_progress(tracker->control->member, urgent);
    }
}

/* Likewise. */
static void wake_supervisor(struct progress_tracker *tracker)
{
    tracker->urgent = true;
    pthread_cond_broadcast(&tracker->monitor->changed);
}

static bool is_past_limit(struct progress_tracker *tracker, uint64_t number,
                          struct in_flight_batch in_flight)
{
    if (in_flight.epoch >= tracker->limit.epoch && in_flight.epoch > tracker->wanted_epoch) {
        tracker->wanted_epoch = in_flight.epoch;
        tracker->at_limit = true;
        wake_supervisor(tracker);
    }
    return number >= tracker->limit.steps ||
           (in_flight.epoch >= tracker->limit.epoch && number >= tracker->progress->offsets.begun);
}

static bool is_held(struct progress_tracker *tracker, uint64_t number,
                    struct in_flight_batch in_flight)
{
    return is_past_limit(tracker, number, in_flight) ||
           !trainer_progress_may_begin(tracker->progress, number);
}

static bool begin(struct progress_tracker *tracker, uint64_t number,
                  struct in_flight_batch in_flight, struct error *error)
{
    if (number + 1 == tracker->limit.steps) {
        tracker->at_limit = true;
        wake_supervisor(tracker);
    }
    return offset_tracker_begin(&tracker->progress->offsets, number, in_flight, error);
}

bool tracker_try_begin(struct progress_tracker *tracker, uint64_t batch,
                       struct in_flight_batch in_flight, bool *begun, struct error *error)
{
    monitor_enter(tracker->monitor);
    *begun = !is_held(tracker, tracker->first + batch, in_flight);
    bool ok = !*begun || begin(tracker, tracker->first + batch, in_flight, error);
    monitor_leave(tracker->monitor);
    return ok;
}

/* Waits a little for a change. Only a slow trainer has its deadline here, and only if `blames` it.
 * The supervisors keep that of a pause, and the coordinator that of a trainer that it names. */
static bool await_change(struct progress_tracker *tracker, struct wait *wait, bool blames,
                         struct error *error)
{
    const struct trainer_progress *progress = tracker->progress;
    uint64_t slowest = progress->slowest;
    monitor_wait_for(tracker->monitor, WAIT_CHECK_MS);
    if (!blames || tracker->lone || progress->pause || progress->slowest != slowest ||
        atomic_load(wait->deadline->held_up)) {
        *wait = wait_begin_for_trainers(wait->deadline);
    }
    char whom[64];
    text_format(whom, sizeof whom, "trainer %u (too many batches behind)",
                progress->slowest_trainer);
    return wait_continue(wait, whom, error);
}

bool tracker_begin(struct progress_tracker *tracker, uint64_t batch,
                   struct in_flight_batch in_flight, struct error *error)
{
    uint64_t number = tracker->first + batch;
    struct wait wait = wait_begin_for_trainers(job_control_deadline(tracker->control));
    bool ok = true;
    monitor_enter(tracker->monitor);
    while (ok && is_held(tracker, number, in_flight)) {
        ok = await_change(tracker, &wait, !is_past_limit(tracker, number, in_flight), error);
    }
    ok = ok && begin(tracker, number, in_flight, error);
    monitor_leave(tracker->monitor);
    return ok;
}

/* The caller is in the monitor. */
static bool ask_permit(struct progress_tracker *tracker, uint64_t number, enum permit *permit,
                       struct error *error)
{
    struct trainer_progress *progress = tracker->progress;
    uint64_t wanted = progress->wanted;
    bool granted = trainer_progress_ask_permit(progress, number);
    if (!granted && tracker->lone) {
        TRY(coordinate_locally(tracker->lone, error));
        granted = trainer_progress_ask_permit(progress, number);
    } else if (progress->wanted != wanted) {
        post(tracker, true);
    }
    *permit = !trainer_progress_needs_permits(progress) ? PERMIT_NOT_NEEDED
              : granted                                 ? PERMIT_GRANTED
                                                        : PERMIT_PENDING;
    return true;
}

bool tracker_ask_permit(struct progress_tracker *tracker, uint64_t batch, enum permit *permit,
                        struct error *error)
{
    monitor_enter(tracker->monitor);
    bool ok = ask_permit(tracker, tracker->first + batch, permit, error);
    monitor_leave(tracker->monitor);
    return ok;
}

/* Permits expire, so this wait ends unless --max-staleness keeps the trainer from asking. */
bool tracker_await_permit(struct progress_tracker *tracker, uint64_t batch, struct error *error)
{
    uint64_t number = tracker->first + batch;
    struct wait wait = wait_begin_for_trainers(job_control_deadline(tracker->control));
    enum permit permit;
    monitor_enter(tracker->monitor);
    bool ok = ask_permit(tracker, number, &permit, error);
    while (ok && permit == PERMIT_PENDING) {
        bool blames = trainer_progress_is_too_far_ahead(tracker->progress, number);
        ok = await_change(tracker, &wait, blames, error) &&
             ask_permit(tracker, number, &permit, error);
    }
    monitor_leave(tracker->monitor);
    return ok;
}

uint64_t tracker_window(struct progress_tracker *tracker)
{
    monitor_enter(tracker->monitor);
    const struct trainer_progress *progress = tracker->progress;
    uint64_t window = trainer_progress_needs_permits(progress) ? progress->window : UINT64_MAX;
    monitor_leave(tracker->monitor);
    return window;
}

/* The caller is in the monitor. Others may be waiting for the permit that has come back. */
static void announce_permit(struct progress_tracker *tracker)
{
    if (trainer_progress_needs_permits(tracker->progress)) {
        post(tracker, true);
        wake_supervisor(tracker);
    }
}

/* Likewise. */
static bool is_hurried(const struct trainer_progress *progress)
{
    bool has_used_permits =
        progress->permit_terms.batches == 1 || progress->offsets.begun >= progress->granted;
    return progress->pause || progress->pause_wanted ||
           (trainer_progress_needs_permits(progress) && has_used_permits);
}

bool tracker_finish(struct progress_tracker *tracker, uint64_t batch, struct loss loss,
                    struct error *error)
{
    monitor_enter(tracker->monitor);
    bool ok = trainer_progress_add_batch(tracker->progress, tracker->first + batch, loss, error);
    post(tracker, tracker->progress->max_staleness != UINT64_MAX);
    if (is_hurried(tracker->progress)) {
        announce_permit(tracker);
    }
    monitor_leave(tracker->monitor);
    return ok;
}

void tracker_apply(struct progress_tracker *tracker, uint64_t batch)
{
    monitor_enter(tracker->monitor);
    offset_tracker_apply(&tracker->progress->offsets, tracker->first + batch);
    if (is_hurried(tracker->progress)) {
        wake_supervisor(tracker);
    }
    monitor_leave(tracker->monitor);
}

void tracker_settle(struct progress_tracker *tracker)
{
    struct offset_tracker *offsets = &tracker->progress->offsets;
    monitor_enter(tracker->monitor);
    if (offsets->settled != offsets->applied) {
        offset_tracker_settle(offsets);
        post(tracker, tracker->progress->pause != 0);
        if (tracker->progress->pause) {
            wake_supervisor(tracker);
        }
        if (tracker->progress->permit_terms.batches > 1) {
            announce_permit(tracker);
        }
    }
    monitor_leave(tracker->monitor);
}

void tracker_retire(struct progress_tracker *tracker, uint64_t epoch)
{
    monitor_enter(tracker->monitor);
    offset_tracker_reach_epoch(&tracker->progress->offsets, epoch);
    offset_tracker_settle(&tracker->progress->offsets);
    tracker->retired = true;
    wake_supervisor(tracker);
    monitor_leave(tracker->monitor);
}

bool tracker_update(struct progress_tracker *tracker, bool waits, struct progress_update *update,
                    struct error *error)
{
    struct trainer_progress *progress = tracker->progress;
    monitor_enter(tracker->monitor);
    if (progress->steps_logged != progress->steps.first) {
        progress->steps_logged = progress->steps.first;
        post(tracker, tracker->retired || progress->pause);
    } else if (waits && !tracker->urgent && progress->steps.first == progress->steps_received) {
        monitor_wait_for(tracker->monitor, UPDATE_MS);
    }
    tracker->urgent = false;
    bool ok = !tracker->lone || coordinate_locally(tracker->lone, error);

    update->step_count = 0;
    while (update->step_count < UPDATE_STEPS_MAX &&
           loss_queue_pop(&progress->steps, &update->steps[update->step_count])) {
        update->step_count++;
    }
    gauge_set(GAUGE_STEP, (double)progress->finished);
    gauge_set(GAUGE_QUEUE_DEPTH,
              (double)(progress->finished - MIN(progress->offsets.applied, progress->finished)));
    gauge_set(GAUGE_STALENESS,
              (double)(progress->finished - MIN(progress->slowest, progress->finished)));
    update->retired =
        tracker->retired && (!tracker->lone || progress->steps.first == progress->finished);
    update->hurries = is_hurried(progress);
    update->drained = progress->offsets.applied == progress->offsets.begun;
    update->at_limit = tracker->at_limit || progress->steps.first >= tracker->limit.steps;
    update->has_cut = progress->pause_wanted && progress->cut_pause == progress->pause_wanted &&
                      progress->steps.first >= progress->cut.steps;
    monitor_leave(tracker->monitor);
    return ok && deadline_check_abandoned(job_control_deadline(tracker->control), error);
}

struct progress_limit tracker_reached(struct progress_tracker *tracker)
{
    monitor_enter(tracker->monitor);
    struct progress_limit reached = {
        MAX(tracker->progress->offsets.begun, tracker->progress->steps.first),
        tracker->wanted_epoch};
    monitor_leave(tracker->monitor);
    return reached;
}

void tracker_set_limit(struct progress_tracker *tracker, struct progress_limit limit)
{
    monitor_enter(tracker->monitor);
    tracker->limit = limit;
    tracker->at_limit = tracker->wanted_epoch >= limit.epoch;
    monitor_leave(tracker->monitor);
}

/* A lone trainer is answered at once. In libsounder the thread that ends a pause also begins the
 * next batch, and would wait for itself. */
bool tracker_ask_pause(struct progress_tracker *tracker, bool pause, struct error *error)
{
    monitor_enter(tracker->monitor);
    tracker->progress->pause_wanted = pause ? random_identity() : 0;
    post(tracker, true);
    bool ok = !tracker->lone || coordinate_locally(tracker->lone, error);
    wake_supervisor(tracker);
    monitor_leave(tracker->monitor);
    return ok;
}

void tracker_read_cut(struct progress_tracker *tracker, struct position *cut)
{
    monitor_enter(tracker->monitor);
    *cut = tracker->progress->cut;
    monitor_leave(tracker->monitor);
}
