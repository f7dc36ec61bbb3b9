/* Tells the user how training goes: the loss log, and a bar or log lines. */
#pragma once

#include <stdio.h>

#include "common/base/clock.h"
#include "common/checkpoint/manifest.h"
#include "common/cluster/loss_queue.h"
#include "common/data/bad_lines.h"
#include "common/data/batch.h"
#include "common/options/job.h"
#include "trainer/eval/progressive_window.h"

struct training_log {
    const struct job *job;
    struct progressive_window *window; /* or NULL */
    struct quality progressive;        /* of that, as last worked out */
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
bool training_log_init(struct training_log *log, const struct job *job,
                       struct progressive_window *window, const struct manifest *start,
                       const struct deadline *deadline, struct error *error);

void training_log_close(struct training_log *log);

bool training_log_step(struct training_log *log, struct loss step, struct error *error);
/* Counts bad lines that belong to no step. Both fail once there are too many. */
bool training_log_skip_lines(struct training_log *log, uint64_t count, struct error *error);

/* Hands the loss log to the kernel, so that it outlives this process. */
bool training_log_flush(struct training_log *log, struct error *error);
/* Puts the loss log on the disk, so that it is never behind a checkpoint. */
bool training_log_sync(struct training_log *log, struct error *error);

/* Tells TensorBoard of an evaluation on "dev" or "test". */
bool training_log_quality(struct training_log *log, const char *set, uint64_t step,
                          const struct quality *quality, struct error *error);

/* Brings `progressive` up to date, if there is a window. */
bool training_log_update_progressive(struct training_log *log, struct error *error);
