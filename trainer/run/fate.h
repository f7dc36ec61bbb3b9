/* How the job ends for this trainer. Any thread may end it, and the first to do so decides. */
#pragma once

#include "common/cluster/member.h"

struct fate {
    struct member *member; /* in a cluster it decides; NULL for a trainer that works alone */
    atomic_int lone_status;
    atomic_bool lone_abandoned;
    struct patience lone_patience;
};

/* *fate must not move. */
void fate_init(struct fate *fate, const struct job *job);

/* Bounds this trainer's waits, and abandons them when the job ends. */
const struct patience *fate_patience(const struct fate *fate);

/* Returns whether this call ended the job. */
bool fate_end(struct fate *fate, int exit_status, const char *reason);

/* Ends the job with the error and logs it, unless the job has ended already. */
void fate_fail(struct fate *fate, const struct error *error);

/* Whether the job is over, and this trainer should exit with *exit_status. */
bool fate_is_sealed(struct fate *fate, int *exit_status);
