#include "trainer/comm/config.h"

enum {
    SEND_WAIT_MS = 10
};

bool damps_stale_steps(const struct cluster_settings *cluster)
{
    return cluster->staleness_control == STALENESS_CONTROL_AUTO && cluster->mode != MODE_GEO;
}

struct communicator_config communicator_config_for(const struct cluster_settings *cluster,
                                                   const struct communicator_settings *settings)
{
    if (cluster->mode != MODE_ASYNC) {
        return (struct communicator_config){.threads = cluster->threads,
                                            .queue_size = cluster->threads,
                                            .merge =
                                                cluster->mode == MODE_GEO ? 1 : cluster->threads,
                                            .merges_rows = true,
                                            .senders = 1,
                                            .lockstep = true,
                                            .damps = damps_stale_steps(cluster)};
    }
    bool pulls_apart = settings->independent_recv_thread && !settings->fake_rpc;
    return (struct communicator_config){
        .threads = cluster->threads,
        .queue_size = settings->send_queue_size,
        .merge = settings->max_merge_var_num,
        .wait_ms = settings->send_wait_times * SEND_WAIT_MS,
        .sums = settings->is_sgd_optimizer,
        .merges_rows = settings->merge_sparse_grad,
        .senders = settings->thread_pool_size,
        .pull_every = pulls_apart ? settings->min_send_grad_num_before_recv : 0,
        .damps = damps_stale_steps(cluster),
        .fake = settings->fake_rpc};
}

uint64_t communicator_lead_max(const struct communicator_config *config)
{
    if (config->lockstep) {
        return UINT64_MAX;
    }
    /* The other threads' batches count towards the queue while they are still being computed. But
     * there must be room for what the next merge and the next pull are waiting for. */
    size_t room = config->queue_size - MIN(config->threads - 1, config->queue_size);
    return MAX(room, config->merge + MAX(config->pull_every, 1) - 1);
}

/* A permit covers the batches that must go out in one push. Merges that the user has not asked for
 * are no such thing: they begin once no permits are needed. */
struct permit_terms permit_terms_for(const struct cluster_settings *cluster,
                                     const struct communicator_settings *settings)
{
    uint64_t batches = 1;
    uint64_t permits = cluster->threads; /* that one trainer can use at once */
    if (cluster->mode == MODE_GEO) {
        batches = settings->geo_steps;
        permits = 1;
    } else if (cluster->mode == MODE_ASYNC) {
        batches = settings->merge_given ? settings->max_merge_var_num : 1;
        permits = (2 * cluster->threads - 1) / batches + 1; /* each thread pulls one batch ahead */
    }
    bool is_hardly_stale =
        cluster->trainers == 1 && (cluster->threads == 1 || cluster->mode == MODE_HALF_ASYNC);
    bool learns_nothing = cluster->mode == MODE_ASYNC && settings->fake_rpc;
    if (cluster->staleness_control == STALENESS_CONTROL_NONE || is_hardly_stale || learns_nothing ||
        batches > cluster->max_staleness) {
        return (struct permit_terms){0};
    }
    return (struct permit_terms){batches, permits * cluster->trainers};
}
