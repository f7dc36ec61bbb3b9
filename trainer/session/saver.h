/* --checkpoints: when the chief saves. The cut is taken while the pservers are at rest: between two
 * of the chief's rounds in sync mode, and otherwise in a pause. */
#pragma once

#include "trainer/session/background_save.h"

/* A zeroed one saves nothing. */
struct saver {
    struct background_save save;
    const struct validation *validation; /* the job's, as it stands */
    double last_s;
    uint64_t last_steps;
    uint64_t seen_steps;
    double seen_s; /* when the job was first seen at that step */
};

/* `like` is as for background_save_init(). The pservers have been given the checkpoint `resumed` of
 * this job, or `continued` of another; either may be NULL. */
bool saver_init(struct saver *saver, struct background_save like,
                const struct validation *validation, const struct manifest *resumed,
                const struct manifest *continued, struct error *error);
void saver_close(struct saver *saver);

static inline bool saver_saves(const struct saver *saver)
{
    return saver->save.client != NULL;
}

/* After --save-seconds; and before a silent pipe ends the job, since that cannot be read again.
 * Not while a save is under way. */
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
