/* Trainer 0's part in saving checkpoints.
 *
 * No round can end without trainer 0, so between two of its rounds every pserver is at rest, at one
 * step. They write their shards then, to the kernel's cache. A thread sees them to the disk and
 * commits the checkpoint while training goes on. */
#pragma once

#include "common/base/thread.h"
#include "common/checkpoint/manifest.h"
#include "trainer/run/fate.h"
#include "trainer/run/progress.h"
#include "trainer/run/setup.h"

struct saver {
    const struct setup *setup;
    struct fate *fate;
    struct client *client; /* NULL if this trainer does not save */
    struct thread thread;
    struct manifest manifest; /* of the latest save */
    double pause_s;
    double last_s;
    uint64_t last_steps;
    bool has_latest; /* the latest save, or the checkpoint that the job resumed from, is whole */
};

/* A zeroed saver saves nothing. `resumed` is NULL for a fresh job. */
bool saver_init(struct saver *saver, const struct setup *setup, struct fate *fate,
                struct client *client, const struct manifest *resumed, struct error *error);
void saver_close(struct saver *saver);

/* Call it between rounds. Saves if that is due; if the job is to stop, also ends it, and fails. */
bool saver_poll(struct saver *saver, struct progress *progress, struct error *error);

/* Saves now, unless nothing has changed, and waits until the checkpoint is whole. */
bool saver_finish(struct saver *saver, struct progress *progress, struct error *error);
