#include "trainer/comm/config.h"

enum {
    SEND_WAIT_MS = 10
};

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
                                            .lockstep = true};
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
