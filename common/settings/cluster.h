#pragma once

#include "common/settings/settings.h"

/* What a process proves itself with, and demands of its callers. */
struct access_settings {
    const char *token_file;
    const char *tls_cert;
    const char *tls_key;
    const char *tls_ca;
    bool tls_own_name;
    bool insecure;
};

enum mode {
    MODE_SYNC,
    MODE_ASYNC,
    MODE_HALF_ASYNC,
    MODE_GEO,
};

enum staleness_control_choice {
    STALENESS_CONTROL_AUTO,
    STALENESS_CONTROL_NONE,
};

/* The job's processes, this one's place among them, and how they keep in step. */
struct cluster_settings {
    const char *job_name;
    struct strings endpoints;
    uint64_t server_id;
    const char *current_endpoint;
    const char *listen;
    bool keep_serving;
    uint64_t server_threads;
    uint64_t memory_limit;
    uint64_t pservers;
    uint64_t trainers;
    bool trainers_given; /* no option: the user gave --trainers */
    uint64_t trainer_id;
    uint64_t threads;
    int mode;
    uint64_t slices;
    int staleness_control;
    uint64_t max_staleness;
    double peer_timeout_s;
    uint64_t min_trainers;
    double rejoin_s;
    const struct credentials *credentials; /* no option: what the access settings name */
    uint64_t recoveries; /* no option: 0 until this process starts over, and then the job's count */
};

/* How a trainer sends its gradients outside sync mode. */
struct communicator_settings {
    uint64_t send_queue_size;
    uint64_t max_merge_var_num;
    uint64_t send_wait_times;
    bool is_sgd_optimizer;
    bool independent_recv_thread;
    uint64_t min_send_grad_num_before_recv;
    bool merge_sparse_grad;
    uint64_t thread_pool_size;
    bool fake_rpc;
    bool merge_given;         /* no option: the user gave --max-merge-var-num */
    bool pull_interval_given; /* likewise --min-send-grad-num-before-recv */
    bool sends_directly; /* no option: one thread has nothing to merge, and no other knob is set */
    uint64_t geo_steps;
    uint64_t geo_cache_rows;
};

static inline uint64_t cluster_timeout_ms(const struct cluster_settings *cluster)
{
    return (uint64_t)(cluster->peer_timeout_s * 1000);
}

/* Whether the job goes on without a trainer that is lost. */
static inline bool cluster_is_elastic(const struct cluster_settings *cluster)
{
    return cluster->min_trainers < cluster->trainers;
}
