/* A process's place in a job. A thread keeps in touch with the coordinator on pserver 0, logs whom
 * the job is waiting for, and learns how it ends. Any thread may call these functions, and each
 * wait fails if the job ends first. */
#pragma once

#include "common/base/clock.h"
#include "common/cluster/attendance.h"

struct member_config {
    const struct job *job;
    Sounder__Role role;
    uint32_t id;
    const char *coordinator; /* its address */
    const struct terms *terms;
    bool loads;                     /* the job starts only after member_report_loaded() */
    const struct error *failure;    /* if set, the member comes only to end the job with this */
    void (*on_over)(void *context); /* runs on the member's thread */
    void *context;
};

struct member;

/* What `config` points at outlives the member. */
struct member *member_create(const struct member_config *config, struct error *error);

/* Waits until the member is over: call member_end() first, unless it is. */
void member_destroy(struct member *member);

/* Bounds this process's waits, and abandons them when the job ends. */
const struct patience *member_patience(const struct member *member);

/* The job's generation, or 0 until every member has joined. */
uint64_t member_generation(struct member *member);

/* For the member that loads: waits until every member has joined, and lets the job start. */
bool member_await_gathering(struct member *member, struct error *error);
void member_report_loaded(struct member *member, const struct position *start);

/* Waits for the start. Sets *start to where that is, with no slices for the usual beginning, and
 * *late if an earlier process has already trained on this trainer's share. */
bool member_await_start(struct member *member, struct position *start, bool *late,
                        struct error *error);

/* Passes on a stop signal: as a request to save and stop where the job can do that, else by ending
 * it. Returns whether that is news. */
bool member_stop(struct member *member, int signal_number);

/* The exit status that some member has asked the job to stop with, or 0. */
int member_stop_status(struct member *member);

/* Outside sync mode: waits until --max-staleness lets this trainer begin a batch, and reports one.
 */
bool member_await_turn(struct member *member, uint64_t number, struct error *error);
bool member_report_batch(struct member *member, uint64_t number, struct loss loss,
                         struct error *error);

/* For trainer 0, outside sync mode: takes the job's next step, if every trainer has reported it. */
bool member_take_step(struct member *member, struct loss *step);

void member_report_trained(struct member *member, const struct totals *own);

/* Waits until every trainer has trained, which sets *done and *totals, or there is a step to take.
 */
bool member_await_totals(struct member *member, bool *done, struct totals *totals,
                         struct error *error);

/* Ends the job for everyone, unless it has ended already. Returns whether this call ended it. */
bool member_end(struct member *member, int exit_status, const char *reason);

/* Whether the job is over for this process, which should then exit with *exit_status. That may be
 * EXIT_START_OVER. */
bool member_is_over(struct member *member, int *exit_status);
