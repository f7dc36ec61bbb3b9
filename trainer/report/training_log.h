/* Counts the job's steps, and tells the user how training goes: the loss log, and a bar or log
 * lines. */
#pragma once

#include <stdio.h>

#include "common/base/clock.h"
#include "common/checkpoint/manifest.h"
#include "common/cluster/loss_queue.h"
#include "common/data/bad_lines.h"
#include "common/data/batch.h"
#include "common/settings/reporting.h"
#include "common/settings/training.h"
#include "trainer/eval/progressive_window.h"
#include "trainer/report/time_left.h"

enum {
    LAST_LOSSES = 1024 /* more lines than the loss log's buffer holds */
};

/* What it points at outlives the log. */
struct training_log_config {
    const struct reporting_settings *reporting;
    const struct training_settings *training;
    const struct bad_limit *bad_limit; /* may be NULL if no line is ever skipped */
    struct progressive_window *window; /* or NULL */
    bool is_chief;                     /* the other trainers only count */
    bool is_sync;
    /* After a handover, this trainer's log of the steps up to the start; or NULL. */
    const struct training_log *previous;
};

struct training_log {
    struct training_log_config config;
    /* The sync loop moves its epoch and round. Its offsets and totals stay those of the start. */
    struct position position;
    uint64_t epoch_examples;  /* 0 until a sync job has finished an epoch */
    struct batch_place place; /* how far this trainer has read; the training loop sets it */
    struct curve curve;
    struct quality progressive; /* of the window, as last worked out */
    double progressive_s;       /* and when */

    /* Step n's is at n modulo the count. A chief that dies leaves its last lines unwritten. */
    double last_losses[LAST_LOSSES];
    uint64_t known_losses;

    FILE *loss_log;
    FILE *events; /* for TensorBoard */
    bool on_terminal;
    double start_s;
    double flushed_s;

    struct time_left time_left;

    /* Since the last report. */
    double reported_s;
    uint64_t recent_examples;
    double recent_loss;
};

/* Goes on from `start`, and cuts the loss log back to it or fills it up. */
bool training_log_init(struct training_log *log, struct training_log_config config,
                       const struct manifest *start, const struct deadline *deadline,
                       struct error *error);

void training_log_close(struct training_log *log);

bool training_log_step(struct training_log *log, struct loss step, struct error *error);
/* Counts bad lines that belong to no step. Both fail once there are too many. */
bool training_log_skip_lines(struct training_log *log, uint64_t count, struct error *error);

/* Hands the loss log to the kernel, so that it outlives this process. */
bool training_log_flush(struct training_log *log, struct error *error);
/* Puts the loss log on the disk, so that it is never behind a checkpoint. */
bool training_log_sync(struct training_log *log, struct error *error);
/* The same for what has been flushed. Another thread may call this one. */
bool training_log_sync_flushed(const struct training_log *log, struct error *error);

/* Tells TensorBoard of an evaluation on "dev" or "test". */
bool training_log_quality(struct training_log *log, const char *set, uint64_t step,
                          const struct quality *quality, struct error *error);

/* Brings `progressive` up to date, if there is a window. */
bool training_log_update_progressive(struct training_log *log, struct error *error);
