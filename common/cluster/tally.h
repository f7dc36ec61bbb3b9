/* A trainer's side of ledger.h, outside sync mode: the batches that it reports, whether it may
 * begin another, and the job's steps as they come back. No I/O and no locks. */
#pragma once

#include "common/cluster/bookmark.h"
#include "common/cluster/loss_queue.h"

struct tally {
    uint32_t trainer;
    uint64_t incarnation;
    uint64_t max_staleness; /* UINT64_MAX for none */
    struct bookmark bookmark;
    struct loss_queue batches; /* until the coordinator has them */
    uint64_t finished;         /* every batch before this number is */
    uint64_t slowest;          /* the same, of the slowest other trainer */
    uint32_t slowest_trainer;
    uint64_t logged; /* the steps that the ledger no longer holds */
    uint64_t pause;  /* the one that the coordinator has called, or 0 */

    /* Of trainer 0 only. */
    struct loss_queue steps;
    uint64_t steps_received;
    uint64_t steps_logged;
    uint64_t pause_wanted;
    uint64_t cut_pause; /* the pause that `cut` belongs to */
    struct position cut;
};

/* The trainer's first batch will have the number `first`. */
void tally_open(struct tally *tally, struct range slices, const struct position *start,
                uint64_t first);
void tally_close(struct tally *tally);

bool tally_add_batch(struct tally *tally, uint64_t number, struct loss loss, struct error *error);

/* Whether this trainer may begin the batch with that number. */
bool tally_permits(const struct tally *tally, uint64_t number);

/* Whether the coordinator has every finished batch. */
bool tally_is_delivered(const struct tally *tally);

/* A message with room for its parts. It points into itself. */
struct tally_message {
    Sounder__Tally message;
    struct loss_message batches;
    struct mark marks[SLICES_MAX];
};

Sounder__Tally *tally_write(const struct tally *tally, struct tally_message *out);

/* Sets *urgent if the coordinator is waiting for an answer to this. */
bool tally_read(struct tally *tally, const Sounder__Standing *standing, bool *urgent,
                struct error *error);
