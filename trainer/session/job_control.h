/* How the job ends for this trainer: its exit status, and requests to stop. Any thread may end the
 * job, and the first to do so decides. */
#pragma once

#include "common/cluster/member.h"

struct job_control {
    struct member *member; /* in a cluster it decides; NULL for a trainer that works alone */
    struct meter meter;
    /* The training loop acts on a request to stop, so nobody else must. */
    atomic_bool saves_on_stop;

    atomic_int lone_stop_status;
    atomic_int lone_status;
    atomic_bool lone_abandoned;
    struct deadline lone_deadline;
};

/* *control must not move. */
void job_control_init(struct job_control *control, const struct cluster_settings *cluster);

/* Bounds this trainer's waits, and abandons them when the job ends. */
const struct deadline *job_control_deadline(const struct job_control *control);

/* The job's totals so far. `start` has those that it resumed with. */
struct totals job_control_totals(struct job_control *control, const struct totals *start);

/* Returns whether this call ended the job. */
bool job_control_end(struct job_control *control, int exit_status, const char *reason);
/* Ends the job with the error and logs it, unless the job has ended already. */
void job_control_fail(struct job_control *control, const struct error *error);

/* Passes on a stop signal. Returns whether that is news. */
bool job_control_stop(struct job_control *control, int signal_number);
/* The exit status that the job has been asked to stop with, or 0. The chief then ends it. */
int job_control_stop_status(struct job_control *control);
void job_control_stop_now(struct job_control *control, int stop_status);

/* Whether the job is over, and this trainer should exit with *exit_status. */
bool job_control_is_over(struct job_control *control, int *exit_status);
