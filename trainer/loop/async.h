/* How a trainer's gradients reach the pservers outside sync mode, for the daemon's workers and for
 * libsounder. The three modes differ only in how the communicator is set, and in what it talks to.
 *
 * A batch counts as settled only once the pservers have it. So a checkpoint's data offsets are
 * never ahead of its weights. */
#pragma once

#include "trainer/comm/communicator.h"
#include "trainer/loop/progress_tracker.h"
#include "trainer/session/session.h"

/* It must not move. */
struct async {
    struct session *session;
    struct progress_tracker *tracker;
    uint64_t batches_done; /* before the start */

    /* A trainer with nothing to train has none of these. */
    struct client *front; /* the pservers, or geo mode's copy of the model before them */
    struct communicator *communicator; /* NULL if the one worker sends directly */
    struct hogwild own_weights;        /* that worker's */
    struct hogwild *weights;           /* those, or the communicator's */
    pthread_mutex_t settling;          /* no batch counts as applied while geo's copy is flushed */
};

/* Call async_close() afterwards, also on failure. */
bool async_init(struct async *async, struct session *session, struct error *error);
void async_close(struct async *async);

/* Opens the way for gradients, and pulls the dense weights. */
bool async_connect(struct async *async, bool sends_directly, struct error *error);

/* For whoever sends a batch directly. */
struct applied_hook async_applied_hook(struct async *async);

/* Waits until the pservers have every batch that has been submitted. */
bool async_drain(struct async *async, struct error *error);

/* In a pause, or with no permit left, sees every batch that has been begun to the pservers without
 * waiting for a merge. */
bool async_follow_progress(struct async *async, const struct progress_update *update,
                           struct error *error);

/* Whether the pull for a batch also takes in the dense weights, which other trainers have changed
 * while this one waited for its permit. */
bool async_refreshes_weights(const struct async *async, enum permit permit);

/* Gives geo's copy the learning rates that evaluations have led to. */
void async_follow_validator(struct async *async);
