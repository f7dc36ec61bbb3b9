/* What a trainer does beside training, outside sync mode. Every trainer's supervisor brings it to
 * rest in a pause. The chief's also logs the job's steps, calls the pauses, and evaluates and saves
 * in them.
 *
 * The daemon runs it beside its workers, and libsounder between its pushes. */
#pragma once

#include "trainer/loop/worker.h"

enum pause_state {
    PAUSE_NONE,
    PAUSE_CALLED,
    PAUSE_LAST_CALLED, /* after every trainer had finished */
    PAUSE_LAST_OVER,
};

/* It must not move. */
struct supervisor {
    struct session *session;
    struct async async;
    struct worker_pool *workers; /* the caller's to start; NULL if there are none */
    struct progress_update update;
    bool reported; /* that this trainer has finished */
    bool all_trained;

    enum pause_state pause;
    struct wait pause_wait;
    bool save_wanted;   /* the caller may set it, for a save at the next poll */
    uint64_t next_save; /* a step */
    uint64_t next_publication;
    struct progress_limit next_evaluation;
};

/* Call supervisor_close() afterwards, also on failure. */
bool supervisor_init(struct supervisor *supervisor, struct session *session, struct error *error);
/* Waits for the threads, so the tracker must have retired or the job have ended. */
void supervisor_close(struct supervisor *supervisor);

/* Does what is due. It waits only in a pause that this trainer calls. */
bool supervisor_poll(struct supervisor *supervisor, struct error *error);

/* Supervises until the tracker has retired, and every other trainer's. Sets session->end. */
bool supervisor_finish(struct supervisor *supervisor, struct error *error);
