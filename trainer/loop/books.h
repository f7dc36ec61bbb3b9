/* A trainer's tally, shared by its threads, outside sync mode. In a cluster the member carries it
 * to the coordinator's ledger; a trainer that works alone keeps the ledger here. Any thread may
 * call, and each wait fails if the job ends first. */
#pragma once

#include "trainer/session/fate.h"

struct books;

/* `start` and `slices` matter only to a trainer that works alone. */
struct books *books_create(struct fate *fate, struct range slices, const struct position *start,
                           struct error *error);
void books_destroy(struct books *books);

/* ---- For the threads that train and send. They number the batches from 0. ---- */

/* Waits until no pause and no --max-staleness holds the batch back. */
bool books_begin(struct books *books, uint64_t batch, struct flight flight, struct error *error);
/* The same without waiting; sets *begun unless it is held back. */
bool books_try_begin(struct books *books, uint64_t batch, struct flight flight, bool *begun,
                     struct error *error);
bool books_finish(struct books *books, uint64_t batch, struct loss loss, struct error *error);
void books_apply(struct books *books, uint64_t batch);
/* The pservers have all that has been applied. */
void books_settle(struct books *books);
/* Every batch is settled and there are no more, since the data has reached `epoch`, or else 0. */
void books_retire(struct books *books, uint64_t epoch);

/* ---- For the clerk. ---- */

enum {
    BOOKS_STEPS_MAX = 256
};

struct books_news {
    bool retired;
    bool pausing;
    bool drained;  /* every batch that was begun has been applied */
    bool at_limit; /* this trainer's batches or the job's steps have reached books_set_limit() */
    bool has_cut;  /* the trainers are at rest, and the steps up to the cut have been taken */

    size_t step_count;
    struct loss steps[BOOKS_STEPS_MAX];
};

/* Waits a little for news, and takes the job's next steps. Those taken before count as logged. */
bool books_await_news(struct books *books, struct books_news *news, struct error *error);

/* A number of steps or of this trainer's batches, and an epoch. */
struct reach {
    uint64_t steps;
    uint64_t epoch;
};

/* The most steps that have been begun, and the latest epoch that a batch has waited to begin. */
struct reach books_reach(struct books *books);

/* Holds back this trainer's batches from either limit on. */
void books_set_limit(struct books *books, struct reach limit);

/* Asks all trainers to come to rest, or lets them go on. */
void books_ask_pause(struct books *books, bool pause);
void books_read_cut(struct books *books, struct position *cut);
