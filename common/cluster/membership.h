/* What a member tells the coordinator in its heartbeats (Beat on the wire), and what it has learnt
 * from the cluster state (View) that comes back. No I/O and no locks; member.c supplies those. */
#pragma once

#include "common/base/gauges.h"
#include "common/base/watch.h"
#include "common/checkpoint/manifest.h"
#include "common/cluster/assignment.h"
#include "common/cluster/position_wire.h"
#include "common/cluster/trainer_progress.h"
#include "common/settings/cluster.h"

enum {
    HEARTBEAT_MS = 250
};

struct ending {
    int exit_status;
    char reason[ERROR_MESSAGE_BYTES];
};

Sounder__Ending ending_write(const struct ending *ending);

struct membership {
    /* Who this is. */
    const struct cluster_settings *cluster;
    Sounder__Role role;
    uint32_t id;
    uint64_t incarnation;
    const struct config_signature *signature; /* NULL for a pserver */
    const char *host;
    const char *kernels;
    bool saves;       /* the job has --checkpoints */
    bool takes_ranks; /* it can follow a new assignment */
    struct assignment assignment;

    /* What it has to say. */
    bool loading;
    struct position start; /* its own once it has loaded, and then the job's; no slices if none */
    int stop_status;       /* likewise; 0 if nobody has asked to stop */
    struct trainer_progress progress;
    uint64_t rests_for; /* this handover, as sync mode's chief */
    bool lacks_position;
    bool trained;
    struct totals own_totals;
    double gauges[GAUGES];
    uint64_t io_progress;
    struct blocked_call blocked;
    bool ends_job;
    struct ending ending; /* its own, or else the job's once `ended` */

    /* What it has heard. */
    uint64_t generation;
    bool outdated;   /* that generation has ended */
    bool reassigned; /* `next_assignment` has replaced its own */
    struct assignment next_assignment;
    uint64_t handover;                     /* that the coordinator waits to make, or 0 */
    bool can_save;                         /* without those that the job waits for */
    char stop_reason[ERROR_MESSAGE_BYTES]; /* if the coordinator has asked to stop */
    bool started;
    bool replaces;      /* a trainer that died, in a job that went on */
    bool share_trained; /* by this process, or by an earlier one with its id */
    bool all_trained;
    struct totals totals;
    bool ended;
};

/* Whether this is pserver 0, whose process runs the coordinator. */
static inline bool membership_coordinates(const struct membership *membership)
{
    return membership->role == SOUNDER__ROLE__ROLE_SERVER && membership->id == 0;
}

/* A message with room for its parts. It points into itself and at the membership. */
struct heartbeat_message {
    Sounder__Beat message;
    Sounder__Term signature[SIGNATURE_ENTRIES_MAX];
    Sounder__Term *entry_list[SIGNATURE_ENTRIES_MAX];
    struct trainer_progress_message progress;
    Sounder__HandoverTerms handover_terms;
    Sounder__Totals totals;
    struct position_message start;
    Sounder__Ending ending;
};

const Sounder__Beat *membership_write(const struct membership *membership,
                                      struct heartbeat_message *out);

/* Sets *answer if the cluster state calls for a heartbeat at once. */
bool membership_read(struct membership *membership, const Sounder__View *state, bool *answer,
                     struct error *error);
