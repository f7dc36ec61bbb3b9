/* Monotonic time, and waits that have a deadline and say whom they wait for. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/base/error.h"

double clock_seconds(void);

/* For deadlines. It leaves out any long stretch in which no thread read it, so a process that was
 * suspended (Ctrl-Z, a sleeping laptop) does not blame that time on its peers. */
uint64_t clock_ms(void);

/* A blocked thread looks up this often to check its deadline and whether the job was abandoned.
 * What it waits for wakes it at once. */
enum {
    WAIT_CHECK_MS = 100
};

/* What bounds the waits of one process. */
struct deadline {
    uint64_t timeout_ms;
    const atomic_bool *abandoned; /* set when the job has ended elsewhere; may be NULL */
    const atomic_bool *held_up;   /* set while the coordinator names a straggler; may be NULL */
    /* When the pservers, and when any member, were last heard to make progress on their files: in a
     * save, a restore, a seek or an evaluation. These may be NULL. */
    const atomic_uint_fast64_t *server_progress_ms;
    const atomic_uint_fast64_t *job_progress_ms;
};

struct wait {
    const struct deadline *deadline;
    uint64_t start_ms;
    uint64_t next_notice_ms;
    const atomic_uint_fast64_t *progress_ms; /* the timeout counts from then; may be NULL */
};

/* A pserver that saves or restores holds up everyone, so its progress prolongs every wait. */
struct wait wait_begin(const struct deadline *deadline);

/* The progress of any member prolongs this one. So it is only for a wait that soon holds up all the
 * trainers: one that they train past would last as long as their data. */
struct wait wait_begin_for_trainers(const struct deadline *deadline);

/* True when it is time for another "waiting for" line: after a second, then ever more rarely. */
bool wait_notice_due(struct wait *wait);

/* Logs a notice if one is due. Fails past the deadline, or once the job is abandoned. */
bool wait_continue(struct wait *wait, const char *whom, struct error *error);

/* Fails, as a wait does at its deadline. */
bool wait_give_up(uint64_t timeout_ms, const char *whom, struct error *error);

/* Fails once the job is abandoned. */
bool deadline_check_abandoned(const struct deadline *deadline, struct error *error);
