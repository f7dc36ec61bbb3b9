/* The coordinator's books outside sync mode: how many batches each trainer has finished, and their
 * losses. Step n is the sum of the trainers' n-th batches. No I/O and no locks. */
#pragma once

#include "common/base/limits.h"
#include "common/cluster/loss_queue.h"

struct account {
    uint64_t finished;
    uint64_t received; /* the batches whose losses are in the ledger */
    bool closed;       /* the trainer has no data left */
    bool away;         /* it is not connected, and so holds nobody back */
};

/* A zeroed one is empty. */
struct ledger {
    bool in_use;
    bool bounded; /* trainers wait for the slowest, so they want to know as soon as it moves */
    struct account accounts[TRAINERS_MAX];
    struct loss_queue steps; /* until trainer 0 has them */
    uint64_t complete;       /* every step before this number is */
    struct pacer {
        uint64_t finished; /* UINT64_MAX if there is no such trainer */
        uint32_t trainer;
    } slowest[2];
    uint64_t staleness_max;
};

bool ledger_enter(struct ledger *ledger, uint32_t trainer, const Sounder__Tally *tally,
                  struct error *error);

/* Call it after any change. Returns whether some trainer may now be free to go on. */
bool ledger_balance(struct ledger *ledger, uint32_t trainers);

/* Whether trainer 0 has every step so far. */
bool ledger_is_delivered(const struct ledger *ledger);

/* A message with room for its parts. It points into itself. */
struct standing_message {
    Sounder__Standing message;
    struct loss_message steps;
};

Sounder__Standing *ledger_write(const struct ledger *ledger, uint32_t trainer,
                                struct standing_message *out);

void ledger_close(struct ledger *ledger);
