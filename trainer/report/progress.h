/* Tells the user how training goes: the loss log, and a bar or log lines. */
#pragma once

#include <stdio.h>

#include "common/base/clock.h"
#include "common/checkpoint/manifest.h"
#include "common/cluster/loss_queue.h"
#include "common/data/bad_lines.h"
#include "common/data/batch.h"
#include "common/options/job.h"
#include "trainer/eval/window.h"

struct progress {
    const struct job *job;
    struct window *window;      /* or NULL */
    struct quality progressive; /* of that, as last worked out */
    double judged_s;
    struct bad_limit bad_limit;
    FILE *loss_log;
    FILE *events; /* for TensorBoard */
    struct curve curve;
    bool on_terminal;
    struct batch_place place; /* how far this trainer has read; the training loop sets it */
    double start_s;
    double flushed_s;
    struct position position; /* the sync loop moves its epoch and round; its marks and totals stay
                                 those of the start */

    uint64_t
        epoch_examples; /* 0 until a sync job has finished an epoch; the training loop sets it */

    /* Since the last report. */
    double reported_s;
    uint64_t recent_examples;
    double recent_loss;
};

/* Goes on from `start`, and cuts the loss log back to it. Trainers other than 0 only count. */
bool progress_init(struct progress *progress, const struct job *job, struct window *window,
                   const struct manifest *start, const struct patience *patience,
                   struct error *error);

void progress_close(struct progress *progress);

bool progress_step(struct progress *progress, struct loss step, struct error *error);
/* Counts bad lines that belong to no step. Both fail once there are too many. */
bool progress_skip_lines(struct progress *progress, uint64_t count, struct error *error);

/* Hands the loss log to the kernel, so that it outlives this process. */
bool progress_flush(struct progress *progress, struct error *error);
/* Puts the loss log on the disk, so that it is never behind a checkpoint. */
bool progress_sync(struct progress *progress, struct error *error);

/* Tells TensorBoard of an evaluation on "dev" or "test". */
bool progress_note_quality(struct progress *progress, const char *set, uint64_t step,
                           const struct quality *quality, struct error *error);

/* Brings `progressive` up to date, if there is a window. */
bool progress_judge(struct progress *progress, struct error *error);
