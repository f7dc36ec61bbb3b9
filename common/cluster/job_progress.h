/* The job's progress outside sync mode: how far each trainer has come, and the losses of its
 * batches. Step n is the sum of the trainers' n-th batches. Pserver 0 keeps it, or a trainer that
 * works alone. It knows trainers by rank. No I/O and no locks.
 *
 * It outlives any trainer, so a replacement goes on from the last batch that was settled, which
 * means applied by every pserver. For a checkpoint, the chief asks for a pause. Once the trainers
 * are at rest, their data offsets are the cut: the position that the checkpoint records. */
#pragma once

#include "common/base/limits.h"
#include "common/cluster/loss_queue.h"
#include "common/cluster/position_wire.h"
#include "common/cluster/staleness_control.h"

/* The first four count batches, as a trainer's report (Tally) does. */
struct trainer_record {
    uint64_t begun;
    uint64_t finished;
    uint64_t received; /* whose losses are in `steps` */
    uint64_t settled;
    uint64_t paused;
    bool closed; /* the trainer has no data left */
    bool away;   /* it is not connected, and so holds nobody back */
};

/* A zeroed one is not in use. */
struct job_progress {
    uint32_t trainers;
    bool bounded; /* trainers wait for the slowest, so they want to know as soon as it moves */
    struct trainer_record records[TRAINERS_MAX];
    struct loss_queue steps; /* until the chief has logged them */
    uint64_t logged_examples;
    uint64_t logged_bad_lines;
    uint64_t complete; /* every step before this one has all its losses */
    struct slow_trainer {
        uint64_t finished; /* UINT64_MAX if there is no such trainer */
        uint32_t trainer;
    } slowest[2];
    uint64_t staleness_max;
    uint64_t repeated_batches;
    struct staleness_control staleness_control;

    struct position cut; /* what has been settled; its totals are what resuming there would add */
    uint64_t pause_wanted;
    uint64_t handover; /* the coordinator's own pause, which follows any of the chief's; or 0 */
    uint64_t pause;
    bool at_rest;
};

void job_progress_open(struct job_progress *progress, uint32_t trainers,
                       const struct position *start);
void job_progress_close(struct job_progress *progress);

/* Reports may come twice and out of order. So `pause_wanted` is left to the caller, who sets it
 * from heartbeats alone, since those come in order. */
bool job_progress_add_report(struct job_progress *progress, uint32_t trainer,
                             const Sounder__Tally *report, struct error *error);

/* A new process takes the trainer's place. */
void job_progress_replace(struct job_progress *progress, uint32_t trainer);

/* The slices pass to so many trainers. Each starts at the cut, with the job's next step. */
void job_progress_reassign(struct job_progress *progress, uint32_t trainers);

/* Call it after any change, and as time passes. Returns whether all trainers should hear of it at
 * once. So should any one whose job_progress_granted() has changed. */
bool job_progress_refresh(struct job_progress *progress, uint64_t now_ms);

static inline uint64_t job_progress_granted(const struct job_progress *progress, uint32_t trainer)
{
    return progress->staleness_control.permits[trainer].granted;
}

/* Whether the chief has logged every step so far. */
bool job_progress_is_delivered(const struct job_progress *progress);

/* A message with room for its parts. It points into itself and at the progress. */
struct job_progress_message {
    Sounder__Standing message;
    struct loss_message steps;
    struct position_message cut;
};

Sounder__Standing *job_progress_write(const struct job_progress *progress, uint32_t trainer,
                                      struct job_progress_message *out);

/* Where a trainer that joins now starts: at the settled offsets, and at the end of the loss log. */
Sounder__Position *job_progress_write_start(const struct job_progress *progress,
                                            struct position_message *out);
