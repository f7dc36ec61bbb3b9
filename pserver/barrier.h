/* The rule of sync mode: a round ends when every slice has been pushed, and each counts once.
 * No I/O, no clock and no locks. */
#pragma once

#include "common/store/slice_tree.h"
#include "pserver/coordinator.h"

struct barrier {
    uint32_t slices;
    uint64_t round;
    struct round_result last; /* of the round before */
    uint32_t arrived;         /* slices, in this round */
    uint64_t first_arrival_ms;
    struct push *pushes; /* by first slice; `slices` is 0 where none starts */
    bool *covered;       /* by slice */
    struct push **order;
    struct tree_adder adder;
};

/* Call barrier_close() afterwards, also on failure. */
bool barrier_init(struct barrier *barrier, uint32_t slices, struct error *error);
void barrier_close(struct barrier *barrier);

enum barrier_verdict {
    BARRIER_WAIT,   /* other slices are still to come */
    BARRIER_FULL,   /* call barrier_sum() */
    BARRIER_PASSED, /* nothing to wait for: no pushes, or a repeat of the last round's */
};

/* Takes all of the pushes, which are disjoint, or none. They trade memory with the barrier. */
bool barrier_offer(struct barrier *barrier, uint64_t round, struct push *pushes, size_t count,
                   uint64_t now_ms, enum barrier_verdict *verdict, struct error *error);

/* Lists a full round's pushes in `order`, ascending, and returns how many. */
size_t barrier_list_pushes(struct barrier *barrier);

/* Forgets the round's pushes. */
void barrier_start_over(struct barrier *barrier);

/* Adds up a full round and starts the next. The sum is valid until the next offer. If the sum is
 * not finite, the round starts over. */
const struct gradient *barrier_sum(struct barrier *barrier, const struct schema *schema,
                                   struct error *error);

struct stall barrier_stall(const struct barrier *barrier);
