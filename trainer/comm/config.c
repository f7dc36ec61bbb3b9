#include "trainer/comm/config.h"

enum {
    SEND_WAIT_MS = 10
};

struct communicator_config communicator_config_for(const struct job *job)
{
    if (job->mode != MODE_ASYNC) {
        return (struct communicator_config){.threads = job->threads,
                                            .queue_size = job->threads,
                                            .merge = job->mode == MODE_GEO ? 1 : job->threads,
                                            .merges_rows = true,
                                            .senders = 1,
                                            .lockstep = true};
    }
    bool pulls_apart = job->independent_recv_thread && !job->fake_rpc;
    return (struct communicator_config){.threads = job->threads,
                                        .queue_size = job->send_queue_size,
                                        .merge = job->max_merge_var_num,
                                        .wait_ms = job->send_wait_times * SEND_WAIT_MS,
                                        .sums = job->is_sgd_optimizer,
                                        .merges_rows = job->merge_sparse_grad,
                                        .senders = job->thread_pool_size,
                                        .pull_every =
                                            pulls_apart ? job->min_send_grad_num_before_recv : 0,
                                        .fake = job->fake_rpc};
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
