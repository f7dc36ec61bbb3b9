/* A trainer's side of job_progress.h, outside sync mode: the batches that it reports, whether it
 * may begin another, and the job's steps as they come back. No I/O and no locks. */
#pragma once

#include "common/cluster/loss_queue.h"
#include "common/cluster/offset_tracker.h"

/* How a trainer takes part in staleness control. A zeroed one does not. */
struct permit_terms {
    uint64_t batches; /* that one permit covers */
    uint64_t
        full_window; /* from this window on, the trainers could not fill it, and need no permit */
};

struct trainer_progress {
    uint32_t trainer;
    uint64_t incarnation;
    uint64_t assignment;    /* its number */
    uint64_t max_staleness; /* UINT64_MAX for none */
    struct offset_tracker offsets;
    struct loss_queue batches; /* until the coordinator has them */
    uint64_t finished;         /* every batch before this one is computed */
    uint64_t slowest;          /* the same, of the slowest other trainer */
    uint32_t slowest_trainer;
    uint64_t logged; /* the steps that the coordinator no longer holds */
    uint64_t pause;  /* the one that the coordinator has called, or 0 */

    struct permit_terms permit_terms;
    uint64_t wanted; /* these three as in staleness_control.h */
    uint64_t granted;
    uint64_t window;

    /* Of the chief only. */
    struct loss_queue steps;
    uint64_t steps_received;
    uint64_t steps_logged;
    uint64_t pause_wanted;
    uint64_t cut_pause; /* the pause that `cut` belongs to */
    struct position cut;
};

/* The trainer's first batch will have the number `first`. */
void trainer_progress_open(struct trainer_progress *progress, struct range slices,
                           const struct position *start, uint64_t first);
void trainer_progress_close(struct trainer_progress *progress);

bool trainer_progress_add_batch(struct trainer_progress *progress, uint64_t number,
                                struct loss loss, struct error *error);

/* Whether this trainer may begin the batch with that number. */
bool trainer_progress_may_begin(const struct trainer_progress *progress, uint64_t number);

/* Whether it must have a permit before it pulls. */
static inline bool trainer_progress_needs_permits(const struct trainer_progress *progress)
{
    return progress->window > 0 && progress->window < progress->permit_terms.full_window;
}

/* Whether --max-staleness would keep it from using a whole permit from that batch on. It then asks
 * for none, since the trainer that it waits for may need it. */
bool trainer_progress_is_too_far_ahead(const struct trainer_progress *progress, uint64_t number);

/* Whether it may pull for that batch. If not, its next report asks for a permit. */
bool trainer_progress_ask_permit(struct trainer_progress *progress, uint64_t number);

/* Whether the coordinator has every finished batch. */
bool trainer_progress_is_delivered(const struct trainer_progress *progress);

/* A message with room for its parts. It points into itself. */
struct trainer_progress_message {
    Sounder__Tally message;
    struct loss_message batches;
    struct data_offset offsets[SLICES_MAX];
};

Sounder__Tally *trainer_progress_write(const struct trainer_progress *progress,
                                       struct trainer_progress_message *out);

/* Sets *urgent if the coordinator is waiting for an answer to this. */
bool trainer_progress_read(struct trainer_progress *progress, const Sounder__Standing *job,
                           bool *urgent, struct error *error);
