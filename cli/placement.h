/* Which of a job's daemons sounder run stands for, when the job has several hosts. */
#pragma once

#include "common/settings/cluster.h"
#include "common/settings/launch.h"
#include "common/store/shard.h"

struct placement {
    bool placed;    /* otherwise the whole job runs here, on loopback */
    bool is_daemon; /* there is one, and this process becomes it */
    struct range pservers;
    struct range trainers;
    size_t all_pservers;
    struct strings flags; /* that tell them of the cluster */
};

/* A whole job on this host. */
struct placement placement_local(size_t pservers, size_t trainers);

/* From --role, a launcher's variables, or --node-ips. The caller closes `flags`, also on failure.
 */
bool placement_find(struct placement *placement, const struct cluster_settings *cluster,
                    const struct launch_settings *launch, struct error *error);
