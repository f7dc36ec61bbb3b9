/* Staleness control: how many batches the whole job may have in flight, outside sync mode.
 *
 * A gradient does harm when the model has moved far since its pull. A new model moves fast, so the
 * job starts with a window of one batch, and the window grows with the batches behind it. A trainer
 * asks for a permit before it pulls, and the permit comes back when the batch is computed. Once the
 * window holds all that the trainers could have in flight, they stop asking, and it costs nothing.
 *
 * The coordinator keeps this, as part of the job's progress. No I/O, no clock and no locks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/limits.h"

enum {
    /* The window grows by one after so many batches. docs/modes.md has what others come to. */
    BATCHES_PER_WIDENING = 24,
    /* A permit that is out for this long, and for several times as long as usual, no longer counts.
     * So a trainer that is frozen, or that pulls and never pushes, holds nobody back. */
    PERMIT_MS_MIN = 1000,
    PERMIT_USUAL_TIMES = 4,
};

/* One trainer's permits. The first three are numbers of its batches. */
struct permits {
    uint64_t wanted;   /* it has asked for every batch before this */
    uint64_t granted;  /* it may pull for every batch before this */
    uint64_t returned; /* none before this is in flight */
    uint64_t batches;  /* that one permit covers, since they go out in one push */
    uint64_t since_ms; /* when it last got or returned one */
    uint64_t seen;     /* `returned` at that time */
    bool absent;       /* it is not connected, or has no data left */
};

struct staleness_control {
    uint32_t trainers;
    struct permits permits[TRAINERS_MAX];
    uint64_t window;   /* in permits */
    uint64_t usual_ms; /* for which a permit is out */
};

/* The window of a model that has been trained on so many batches. */
uint64_t staleness_window(uint64_t batches);

/* For a trainer that starts, or starts again, at that batch. */
void staleness_control_reset(struct staleness_control *control, uint32_t trainer, uint64_t first);

/* Grants what the window has room for, to those that are furthest behind. In a pause nobody can use
 * a permit, so none is granted and none expires. */
void staleness_control_grant(struct staleness_control *control, bool paused, uint64_t now_ms);
