/* A process's place in a job. A thread sends heartbeats to the coordinator on pserver 0, logs whom
 * the job is waiting for, and learns how it ends. Any thread may call these functions, and each
 * wait fails if the job ends first. */
#pragma once

#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/thread.h"
#include "common/cluster/membership.h"

/* What a trainer has sent and received. */
struct meter {
    atomic_uint_fast64_t pushes;
    atomic_uint_fast64_t bytes_sent;
    atomic_uint_fast64_t bytes_received;
};

struct totals meter_read(const struct meter *meter);

/* What a trainer's process keeps from one assignment to the next. */
struct member_identity {
    uint64_t incarnation; /* 0 for a new process */
    uint64_t generation;
    int stop_status;
    struct assignment assignment;
};

struct member_config {
    const struct cluster_settings *cluster;
    Sounder__Role role;
    uint32_t id;
    struct member_identity identity;
    bool takes_ranks;        /* the process asks member_is_reassigned() once the member is over */
    const char *coordinator; /* its address */
    const struct config_signature *signature;
    const char *kernels;
    const struct meter *meter;      /* a trainer's; it is read from the start on */
    bool saves;                     /* the job has --checkpoints */
    bool loads;                     /* the job starts only after member_report_loaded() */
    const struct error *failure;    /* if set, the member comes only to end the job with this */
    void (*on_over)(void *context); /* runs on the member's thread; may be NULL */
    void *context;
};

struct member;

/* What `config` points at outlives the member. */
struct member *member_create(const struct member_config *config, struct error *error);

/* Waits until the member is over: call member_end() first, unless it is. */
void member_destroy(struct member *member);

/* Bounds this process's waits, and abandons them when the job ends. */
const struct deadline *member_deadline(const struct member *member);

/* Whom the job is waiting for, in words, or "". */
void member_awaited(struct member *member, char *text, size_t capacity);

/* The job's generation, or 0 until every member has joined. */
uint64_t member_generation(struct member *member);

struct assignment member_assignment(const struct member *member);

/* For the member that loads: waits until every member has joined, and lets the job start. Sets
 * *under_way if it has started already, so that there is nothing to load. */
bool member_await_all_joined(struct member *member, bool *under_way, struct error *error);
void member_report_loaded(struct member *member, const struct position *start);

/* In place of that, after a handover: it cannot tell where the pservers stand, so the job must
 * start over from its checkpoint. Waits for that, and fails. */
bool member_report_no_position(struct member *member, struct error *error);

/* For sync mode's chief, between two rounds: if the slices are to pass on, waits for that and
 * fails. */
bool member_allow_handover(struct member *member, struct error *error);

struct arrival {
    bool replaces; /* a trainer that died, in a job that went on */
    bool late;     /* an earlier process has trained on all of this trainer's share */
};

/* Waits for the start. Sets *start to where that is, with no slices for the usual beginning. */
bool member_await_start(struct member *member, struct position *start, struct arrival *arrival,
                        struct error *error);

/* For a pserver. A trainer's push proves that the job has started, and may come before the
 * coordinator's word of that. */
void member_note_push(struct member *member);

/* Passes on a stop signal: as a request to save and stop where the job can do that, else by ending
 * it. Returns whether that is news. */
bool member_stop(struct member *member, int signal_number);

/* The exit status that some member has asked the job to stop with, or 0. */
int member_stop_status(struct member *member);
/* Why the coordinator has asked for that, or "" if it has not. */
void member_stop_reason(struct member *member, char *text, size_t capacity);

/* Outside sync mode, a trainer's progress and the monitor that guards it. Its waiters wake whenever
 * the cluster state arrives. */
struct trainer_progress *member_trainer_progress(struct member *member, struct monitor **monitor);
/* For a caller in that monitor: the progress has changed. Unless that is urgent, it may wait a
 * little.
 */
void member_post_trainer_progress(struct member *member, bool urgent);
Sounder__Tally *member_write_trainer_progress(struct member *member,
                                              struct trainer_progress_message *out);

void member_report_trained(struct member *member);
/* The job's totals, as last heard. Returns whether every trainer has trained, which makes them
 * final. */
bool member_totals(struct member *member, struct totals *totals);
bool member_await_all_trained(struct member *member, struct error *error);

/* Ends the job for everyone, unless it has ended already. Returns whether this call ended it. */
bool member_end(struct member *member, int exit_status, const char *reason);

/* Leaves the job, which goes on as if this process had died. Returns false if it has ended. */
bool member_withdraw(struct member *member, int exit_status);

/* Whether the job is over for this process, which should then exit with *exit_status. That may be
 * EXIT_START_OVER. */
bool member_is_over(struct member *member, int *exit_status);
/* Waits until it is. */
struct ending member_await_end(struct member *member);

/* Whether a member that is over has a new assignment. If so, sets *next for its successor. */
bool member_is_reassigned(struct member *member, struct member_identity *next);

/* Whether a member that is over never saw the job assemble, and did not end it itself. */
bool member_waited_in_vain(struct member *member);
