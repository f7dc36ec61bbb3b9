/* The chief's part in saving checkpoints.
 *
 * The pservers write their shards to the kernel's cache while they are at rest: between two of
 * the chief's rounds in sync mode, and otherwise in a pause. A thread sees the shards to the disk
 * and commits the checkpoint while training goes on. */
#pragma once

#include "common/base/thread.h"
#include "common/checkpoint/manifest.h"
#include "trainer/client/client.h"
#include "trainer/report/training_log.h"
#include "trainer/session/job_control.h"
#include "trainer/session/setup.h"

struct saver {
    const struct setup *setup;
    struct job_control *control;
    const struct validation *validation; /* the job's, as it stands */
    struct training_log *log;
    struct client *client; /* NULL if this trainer does not save */
    struct thread thread;
    struct manifest manifest; /* of the latest save */
    double pause_s;
    double last_s;
    uint64_t seen_steps;
    double seen_s; /* when the job was first seen at that step */

    bool has_latest; /* the latest save, or the checkpoint that the job resumed from, is whole */
    char failure[ERROR_MESSAGE_BYTES]; /* of the last one that was not */
};

/* A zeroed saver saves nothing. `resumed` is NULL for a fresh job. */
bool saver_init(struct saver *saver, const struct setup *setup, struct job_control *control,
                struct client *client, struct training_log *log,
                const struct validation *validation, const struct manifest *resumed,
                struct error *error);
void saver_close(struct saver *saver);

/* After --save-seconds; and before a silent pipe ends the job, since that cannot be read again. */
bool saver_is_due_by_clock(struct saver *saver);

/* The pservers are at rest, at `cut`. Saves, unless nothing has changed. If the job is to stop,
 * also ends it, and fails. */
bool saver_save(struct saver *saver, const struct position *cut, struct error *error);

/* For sync mode, between rounds: the same if it is due. */
bool saver_poll(struct saver *saver, struct error *error);

/* Waits for the latest save, and fails unless its checkpoint is whole. */
bool saver_wait(struct saver *saver, struct error *error);
/* Saves unless nothing has changed, waits, and marks the checkpoint as final. */
bool saver_finish(struct saver *saver, const struct position *cut, struct error *error);

/* Saves under the validation's best_id, waits, and sets *kept if the checkpoint is whole. */
bool saver_keep_best(struct saver *saver, const struct position *cut, bool *kept,
                     struct error *error);

/* Has the pservers go back to that best model, with or without --checkpoints. */
bool saver_recall_best(struct saver *saver, struct client *client, uint64_t id,
                       struct error *error);

/* Adds the test's figures to the checkpoint of the model that the pservers hold. */
bool saver_note_test(struct saver *saver, struct quality test, struct error *error);
