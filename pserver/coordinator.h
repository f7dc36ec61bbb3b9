/* The rules of membership: who is in the job, whom it waits for, and how it ends.
 * No I/O and no clock: the caller passes in events and the time, and reads the state. */
#pragma once

#include "common/cluster/job_progress.h"
#include "common/cluster/membership.h"

enum {
    LATE_MS = 1500,       /* a member this silent or slow is named as the hold-up */
    CONTEST_MS = 600,     /* a holder heard this long after a rival came is alive */
    LEASE_MS_MAX = 10000, /* a holder this silent loses its id to a rival */
    LINGER_MS = 3000,     /* how long an ended job waits for its members to hear of it */
    BLOCKED_IN_BYTES = 192,
    NO_RANK = TRAINERS_MAX,
};

/* One open stream to the coordinator. A zeroed one has not sent a heartbeat yet. */
struct connection {
    struct member_record *member;
    uint64_t arrived_ms;
};

/* The place of one pserver or trainer. */
struct member_record {
    uint64_t incarnation; /* 0 until it is first taken */
    const struct connection *holder;
    uint64_t heard_ms;
    bool silent;         /* for a whole lease */
    uint32_t rank;       /* a trainer's, in the present assignment */
    bool lost;           /* it has forfeited that, and stands by if it comes back */
    uint64_t assignment; /* the number of the one that it works under */
    uint64_t rests_for;
    bool knows_generation;
    bool loading;
    bool started;
    bool replaced; /* since the start, with no new generation */
    uint64_t recoveries;
    bool trained;
    struct totals totals; /* of its present process */
    bool left; /* it has heard how the job ended, or has failed with no part in the job */
    char host[NAME_BYTES];
    char kernels[NAME_BYTES];
    double gauges[GAUGES];
    uint64_t io_progress;
    char blocked_in[BLOCKED_IN_BYTES];
};

/* What the current round lacks, if it has begun. */
struct stall {
    bool stalled;
    uint32_t slice;
    uint32_t slices;
    uint64_t since_ms;
};

/* Which trainers share the slices. handover.c changes it. */
struct ranking {
    struct handover_terms {
        uint32_t min_trainers; /* 0 for all */
        uint64_t rejoin_ms;
        bool saves;
        bool takes_ranks;
    } terms;

    uint64_t number; /* these three as in assignment.h */
    bool hands_over;
    bool only_saves;
    uint32_t ranks; /* unless the number is 0 */
    uint32_t trainer_of[TRAINERS_MAX];
    char reason[ERROR_MESSAGE_BYTES / 4];

    uint64_t handover; /* for which the trainers are coming to rest, or 0 */
    uint64_t handovers_called;
};

struct coordinator {
    const char *job_name;
    uint64_t timeout_ms;
    uint32_t server_count;
    uint32_t trainer_count; /* 0 until a trainer tells it */
    bool trainer_count_fixed;
    struct config_signature signature;
    struct member_record servers[SERVERS_MAX];
    struct member_record trainers[TRAINERS_MAX];
    struct ranking ranking;
    uint64_t last_arrival_ms;
    bool tracks_progress; /* as it does outside sync mode, from the start on */
    struct job_progress job_progress;
    struct totals retired; /* of the trainers that have been replaced */
    /* The last that a chief has reported, or NaN. Its successor knows of none until it saves. */
    double checkpoint_step;
    double checkpoint_time;
    /* How often any member, and a pserver, has reported progress on its files; and when last. */
    uint64_t job_io_progress;
    uint64_t server_io_progress;
    uint64_t io_progress_ms;

    /* What members are told. `version` counts its changes. */
    uint64_t version;
    uint64_t generation;
    bool all_joined;
    bool outdated; /* a member has been replaced; a new coordinator takes over from this one */
    struct position start;
    uint32_t stop_status;
    char stop_reason[ERROR_MESSAGE_BYTES]; /* if it has given up, and waits only for a save */
    uint64_t gave_up_ms;
    bool can_save; /* without those that the job waits for */
    bool started;
    uint64_t started_ms;
    uint64_t training_ms; /* from then to the last batch that was reported */
    char waiting_for[ERROR_MESSAGE_BYTES / 2];
    char warning[ERROR_MESSAGE_BYTES / 2];
    bool all_trained;
    struct totals totals;
    bool ended;
    struct ending ending;
    uint64_t ended_ms;
};

/* With `trainers` 0, the first trainer says how many there are. `generation` is random, and not 0.
 */
void coordinator_init(struct coordinator *coordinator, const char *job_name, uint32_t servers,
                      uint32_t trainers, uint64_t timeout_ms, uint64_t generation, uint64_t now_ms);

void coordinator_close(struct coordinator *coordinator);

/* Fails if the process is turned away. */
bool coordinator_heartbeat(struct coordinator *coordinator, struct connection *connection,
                           const Sounder__Beat *heartbeat, uint64_t now_ms, struct error *error);

/* Takes a trainer's report that came with a push. One from a process that has been replaced is
 * ignored, and one of an earlier assignment is refused, with its push. */
bool coordinator_take_report(struct coordinator *coordinator, const Sounder__Tally *report,
                             struct error *error);

/* The connection has closed. */
void coordinator_leave(struct coordinator *coordinator, struct connection *connection,
                       uint64_t now_ms);

bool coordinator_admits(const struct connection *connection);

/* When either changes, the member should be sent the cluster state at once. */
struct state_version {
    uint64_t shared;
    uint64_t granted; /* a trainer's permits, which are news to it alone */
};

struct state_version coordinator_state_version(const struct coordinator *coordinator,
                                               const struct connection *connection);

/* A message with room for its parts. It points into itself and at the coordinator. */
struct cluster_state_message {
    Sounder__View message;
    Sounder__Totals totals;
    Sounder__Ending ending;
    Sounder__Assignment assignment;
    struct position_message start;
    struct job_progress_message progress;
};

const Sounder__View *coordinator_cluster_state(const struct coordinator *coordinator,
                                               const struct connection *connection,
                                               struct cluster_state_message *out);

/* Works out whom the job waits for. Passes a lost trainer's slices on, or ends the job once a wait
 * has taken too long. */
void coordinator_tick(struct coordinator *coordinator, struct stall stall, uint64_t now_ms);

/* Whether this generation is over, or the job has ended and every member that can hear has heard.
 */
bool coordinator_may_exit(const struct coordinator *coordinator, uint64_t now_ms);
