/* How the communicator is set: by its knobs in async mode, and fixed in the other two. */
#pragma once

#include "common/cluster/trainer_progress.h"
#include "common/settings/cluster.h"

/* Is told of each batch that has been applied, on the thread that sent it. */
struct applied_hook {
    void (*run)(void *context, uint64_t batch); /* the communicator's may be NULL */
    void *context;
};

struct communicator_config {
    size_t threads;    /* training threads */
    size_t queue_size; /* batches that may be on their way */
    size_t merge;      /* the most batches in a push */
    uint64_t wait_ms;  /* with nothing new for so long, a partial merge goes out */
    bool sums;         /* a merge is the sum of its batches, not their mean */
    bool merges_rows;  /* otherwise each training thread pushes its own */
    size_t senders;
    uint64_t pull_every; /* batches; 0: the dense weights come back with every push */
    bool lockstep;       /* a thread goes on only once the weights include its batch */
    bool damps;          /* as in struct scaling */
    bool fake;           /* nothing is pushed */
};

bool damps_stale_steps(const struct cluster_settings *cluster);

struct communicator_config communicator_config_for(const struct cluster_settings *cluster,
                                                   const struct communicator_settings *settings);

/* How many batches may be submitted that the weights do not yet include, before a thread waits. */
uint64_t communicator_lead_max(const struct communicator_config *config);

struct permit_terms permit_terms_for(const struct cluster_settings *cluster,
                                     const struct communicator_settings *settings);
