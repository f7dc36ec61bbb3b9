/* How the job ends for this trainer. Any thread may end it, and the first to do so decides. */
#pragma once

#include "common/cluster/member.h"
#include "trainer/client/client.h"

struct fate {
    struct member *member; /* in a cluster it decides; NULL for a trainer that works alone */
    struct meter meter;
    atomic_bool
        saves_on_stop; /* the training loop acts on a request to stop, so nobody else must */
    atomic_int lone_stop_status;
    atomic_int lone_status;
    atomic_bool lone_abandoned;
    struct patience lone_patience;
};

/* *fate must not move. */
void fate_init(struct fate *fate, const struct job *job);

/* Bounds this trainer's waits, and abandons them when the job ends. */
const struct patience *fate_patience(const struct fate *fate);

/* The job's totals so far. `start` has those that it resumed with. */
struct totals fate_totals(struct fate *fate, const struct totals *start);

/* Returns whether this call ended the job. */
bool fate_end(struct fate *fate, int exit_status, const char *reason);

/* Ends the job with the error and logs it, unless the job has ended already. */
void fate_fail(struct fate *fate, const struct error *error);

/* Passes on a stop signal. Returns whether that is news. */
bool fate_stop(struct fate *fate, int signal_number);

/* The exit status that the job has been asked to stop with, or 0. Trainer 0 then ends it. */
int fate_stop_status(struct fate *fate);
void fate_stop_now(struct fate *fate, int stop_status);

/* Whether the job is over, and this trainer should exit with *exit_status. */
bool fate_is_sealed(struct fate *fate, int *exit_status);

/* A client with no tables yet: of the job's pservers or, alone, of a store of its own. */
struct client *fate_connect(struct fate *fate, const struct job *job, struct error *error);
/* Gives it its tables, which may replace it. In a cluster it may be NULL. *schema outlives it. */
bool fate_declare(struct fate *fate, const struct job *job, struct schema *schema,
                  struct client **client, struct error *error);
