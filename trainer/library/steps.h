/* A session whose steps a program drives through libsounder. Each function is as its namesake in
 * sounder.h. Saves that are due, and requests to stop, are answered within them. */
#pragma once

#include "trainer/library/embeddings.h"
#include "trainer/loop/supervisor.h"
#include "trainer/loop/sync_step.h"

/* It starts zeroed, but for its session, and must not move. */
struct steps {
    struct session session;
    struct embeddings embeddings;
    bool finished;

    /* In sync mode. */
    struct sync_step step;
    size_t pushed_slices; /* in this step */

    /* Otherwise. */
    struct supervisor supervisor;
    struct gradient gradient;
    uint64_t batches;    /* pushed since the start */
    bool shares_weights; /* the communicator's dense weights are the ones to give out */
};

/* Joins the job, and waits for its start. */
bool steps_start(struct steps *steps, struct sounder_place *place, struct error *error);
/* Ends the job, or waits for its end, as sounder_close() does. */
void steps_close(struct steps *steps);

/* After embeddings_take_ids(). */
bool steps_pull(struct steps *steps, const struct sounder_rows *rows, float *dense,
                struct error *error);

/* The first checks and takes in the gradient, and changes nothing if it fails. */
bool steps_take_gradient(struct steps *steps, const struct sounder_gradient *gradient,
                         struct error *error);
bool steps_push(struct steps *steps, struct error *error);

bool steps_wait(struct steps *steps, struct error *error);
/* saver_wait() then tells whether the checkpoint is whole. */
bool steps_begin_save(struct steps *steps, struct error *error);
bool steps_finish(struct steps *steps, struct error *error);
