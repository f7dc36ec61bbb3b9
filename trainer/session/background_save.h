/* The chief's part in one save or publication at a time. Training pauses only while the pservers
 * take the cut. A thread then waits for their files, and commits or discards them. */
#pragma once

#include "common/base/thread.h"
#include "common/checkpoint/manifest.h"
#include "trainer/client/client.h"
#include "trainer/report/training_log.h"
#include "trainer/session/job_control.h"
#include "trainer/session/setup.h"

struct background_save {
    const struct setup *setup;
    struct job_control *control;
    struct training_log *log;
    struct client *client; /* NULL if this trainer makes none */
    bool publishes;
    struct thread thread;
    atomic_bool is_awaited;   /* the job stands still for it */
    atomic_bool is_under_way; /* until then, the thread has the rest */

    struct manifest manifest; /* of the latest */
    bool is_whole;            /* it has been committed, or was there at the start */
    bool is_inherited;        /* it is that of the job which this one continues */
    char failure[ERROR_MESSAGE_BYTES];
    double pause_s;
    double cut_s;
};

/* `like` has the first five fields; its client is forked. */
bool background_save_init(struct background_save *save, struct background_save like,
                          struct error *error);
void background_save_close(struct background_save *save);

/* Waits for the one under way. */
void background_save_wait(struct background_save *save);

/* The same for training, which is paused meanwhile. A long wait is logged. */
void background_save_make_way(struct background_save *save);

/* Whether the latest one is of that cut. None is under way. */
bool background_save_has(const struct background_save *save, const struct position *cut);

/* Describes the job at `cut`, for the caller to add to. */
void background_save_describe(const struct background_save *save, const struct position *cut,
                              uint64_t id, struct manifest *manifest);

/* The pservers are at rest, and none is under way. It fails only if a pserver is lost. */
bool background_save_begin(struct background_save *save, const struct manifest *described,
                           struct error *error);

/* Whether the latest was a delta and failed, as it would if an older layer has been deleted. The
 * next needs none. */
static inline bool background_save_lost_delta(const struct background_save *save)
{
    return !save->is_whole && save->manifest.layer_count > 0 && *save->failure;
}
