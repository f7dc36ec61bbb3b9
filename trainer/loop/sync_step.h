/* One step of sync mode, for the daemon's loop and for libsounder. The caller fills in a gradient
 * for each of its slices. One exchange then carries their sum out, and any pulls back. */
#pragma once

#include "trainer/session/session.h"

struct sync_step {
    struct session *session;
    size_t slice_count;
    struct push *pushes; /* the caller sets each one's gradient and bad lines */
    struct push **sums;
    struct tree_adder adder;  /* the caller may lend it a pool */
    struct exchange exchange; /* and its pulls */
};

/* Call sync_step_close() afterwards, also on failure. A zeroed one needs none. */
bool sync_step_init(struct sync_step *step, struct session *session, struct error *error);
void sync_step_close(struct sync_step *step);

/* Adds up the gradients, as far as the fixed tree over the job's slices allows. `end_of_epoch` says
 * that these slices have no more examples. */
bool sync_step_sum(struct sync_step *step, bool end_of_epoch, struct error *error);
/* Pushes the sums, waits for every other trainer's, and counts the step. */
bool sync_step_exchange(struct sync_step *step, struct error *error);

/* After the last step: evaluates the model, and waits until every trainer is done. */
bool sync_finish(struct session *session, struct error *error);
