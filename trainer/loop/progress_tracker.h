/* A trainer's progress outside sync mode, shared by its threads: which batches have been begun,
 * computed and applied, and whether another may begin. In a cluster the heartbeats carry it to the
 * coordinator; a trainer that works alone keeps the job's progress here too. Any thread may call,
 * and each wait fails if the job ends first. */
#pragma once

#include "trainer/session/job_control.h"

struct progress_tracker;

/* `start` and `slices` matter only to a trainer that works alone. */
struct progress_tracker *tracker_create(struct job_control *control, struct range slices,
                                        const struct position *start,
                                        struct permit_terms permit_terms, struct error *error);
void tracker_destroy(struct progress_tracker *tracker);

/* ---- For the threads that train and send. They number the batches from 0. ---- */

enum permit {
    PERMIT_PENDING,
    PERMIT_GRANTED,
    PERMIT_NOT_NEEDED,
};

/* Asks for staleness control's permit to pull for the batch. */
bool tracker_ask_permit(struct progress_tracker *tracker, uint64_t batch, enum permit *permit,
                        struct error *error);
/* Waits until that is no longer pending. */
bool tracker_await_permit(struct progress_tracker *tracker, uint64_t batch, struct error *error);

/* Staleness control's window, or UINT64_MAX if no permits are needed. */
uint64_t tracker_window(struct progress_tracker *tracker);

/* Waits until no pause and no --max-staleness holds the batch back. */
bool tracker_begin(struct progress_tracker *tracker, uint64_t batch,
                   struct in_flight_batch in_flight, struct error *error);
/* The same without waiting; sets *begun unless it is held back. */
bool tracker_try_begin(struct progress_tracker *tracker, uint64_t batch,
                       struct in_flight_batch in_flight, bool *begun, struct error *error);
bool tracker_finish(struct progress_tracker *tracker, uint64_t batch, struct loss loss,
                    struct error *error);
void tracker_apply(struct progress_tracker *tracker, uint64_t batch);
/* The pservers have all that has been applied. */
void tracker_settle(struct progress_tracker *tracker);
/* Every batch is settled and there are no more, since the data has reached `epoch`, or else 0. */
void tracker_retire(struct progress_tracker *tracker, uint64_t epoch);

/* ---- For the supervisor. ---- */

enum {
    UPDATE_STEPS_MAX = 256
};

struct progress_update {
    bool retired;
    bool hurries;  /* the job waits for this trainer's batches, so none should wait for a merge */
    bool drained;  /* every batch that was begun has been applied */
    bool at_limit; /* this trainer's batches or the job's steps have reached tracker_set_limit() */
    bool has_cut;  /* the trainers are at rest, and the steps up to the cut have been taken */

    size_t step_count;
    struct loss steps[UPDATE_STEPS_MAX];
};

/* With `waits`, waits a little for a change. Takes the job's next steps. Those taken before count
 * as logged. */
bool tracker_update(struct progress_tracker *tracker, bool waits, struct progress_update *update,
                    struct error *error);

/* A number of steps or of this trainer's batches, and an epoch. */
struct progress_limit {
    uint64_t steps;
    uint64_t epoch;
};

/* The most steps that have been begun, and the latest epoch that a batch has waited to begin. */
struct progress_limit tracker_reached(struct progress_tracker *tracker);

/* Holds back this trainer's batches from either limit on. */
void tracker_set_limit(struct progress_tracker *tracker, struct progress_limit limit);

/* Asks all trainers to come to rest, or lets them go on. */
bool tracker_ask_pause(struct progress_tracker *tracker, bool pause, struct error *error);
void tracker_read_cut(struct progress_tracker *tracker, struct position *cut);
