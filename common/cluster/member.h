/* A process's place in a job. A thread keeps in touch with the coordinator on pserver 0, logs whom
 * the job is waiting for, and learns how it ends. Any thread may call these functions. */
#pragma once

#include "common/base/clock.h"
#include "common/options/job.h"
#include "proto/sounder.pb-c.h"

enum {
    BEAT_MS = 250,
    TERMS_MAX = 64,
    TERM_VALUE_BYTES = 128
};

/* Something that all trainers of a job must agree on. */
struct term {
    char name[NAME_BYTES];
    char value[TERM_VALUE_BYTES];
};

struct terms {
    struct term items[TERMS_MAX];
    size_t count;
};

struct traffic {
    uint64_t pushes;
    uint64_t bytes_sent;
    uint64_t bytes_received;
};

struct ending {
    int exit_status;
    char reason[ERROR_MESSAGE_BYTES];
};

struct member_config {
    const struct job *job;
    Sounder__Role role;
    uint32_t id;
    const char *coordinator; /* its address */
    const struct terms *terms;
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

/* Waits until every member has joined. Fails if the job ends first. */
bool member_await_start(struct member *member, struct error *error);

/* Reports that this trainer has finished training, and waits for the others' totals. */
bool member_finish_training(struct member *member, struct traffic *traffic, struct error *error);

/* Ends the job for everyone, unless it has ended already. Returns whether this call ended it. */
bool member_end(struct member *member, int exit_status, const char *reason);

/* Whether the job is over for this process, which should then exit with *exit_status. */
bool member_is_over(struct member *member, int *exit_status);
