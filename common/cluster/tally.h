/* A trainer's side of pserver/ledger.h, outside sync mode: the batches that it reports, how far the
 * slowest other trainer is, and the job's steps as they come back. No I/O and no locks. */
#pragma once

#include "common/cluster/loss_queue.h"

struct tally {
    uint64_t max_staleness;    /* UINT64_MAX for none */
    struct loss_queue batches; /* until the coordinator has them */
    uint64_t finished;         /* every batch before this number is */
    uint64_t slowest;          /* the same, of the slowest other trainer */
    uint32_t slowest_trainer;
    struct loss_queue steps; /* of trainer 0 only */
    uint64_t steps_received;
};

bool tally_add_batch(struct tally *tally, uint64_t number, struct loss loss, struct error *error);

/* Whether this trainer may begin the batch with that number. */
bool tally_permits(const struct tally *tally, uint64_t number);

/* Whether the coordinator has every finished batch. */
bool tally_is_settled(const struct tally *tally);

/* A message with room for its parts. It points into itself. */
struct tally_message {
    Sounder__Tally message;
    struct loss_message batches;
};

Sounder__Tally *tally_write(const struct tally *tally, struct tally_message *out);

/* Sets *moved if any loss has changed hands. */
bool tally_read(struct tally *tally, const Sounder__Standing *standing, bool *moved,
                struct error *error);

void tally_close(struct tally *tally);
