/* A job's options as typed values. options.h fills the struct; table.c says what each one means. */
#pragma once

#include "common/base/array.h"
#include "common/base/limits.h"

#include <string.h>

/* An optional whole number that was not given. */
#define UNSET UINT64_MAX

/* Each enum is in the order of its option's choices. */
enum mode {
    MODE_SYNC,
    MODE_ASYNC,
    MODE_HALF_ASYNC,
    MODE_GEO,
};

enum l2_rows {
    L2_ROWS_TOUCHED,
    L2_ROWS_ALL,
};

enum lr_schedule {
    SCHEDULE_CONSTANT,
    SCHEDULE_EXPONENTIAL,
    SCHEDULE_LINEAR,
    SCHEDULE_COSINE,
    SCHEDULE_PLATEAU,
};

enum metric {
    METRIC_AUC,
    METRIC_LOGLOSS,
    METRIC_ACCURACY,
    METRIC_GROUP_AUC,
};

enum member_role {
    MEMBER_ANY,
    MEMBER_PSERVER,
    MEMBER_TRAINER,
};

enum launcher_kind {
    LAUNCHER_AUTO,
    LAUNCHER_NONE,
    LAUNCHER_SLURM,
    LAUNCHER_MPI,
    LAUNCHER_KUBERNETES,
};

enum device {
    DEVICE_CPU,
    DEVICE_CUDA,
};

enum split {
    SPLIT_CHUNK,
    SPLIT_EXAMPLE,
    SPLIT_NONE,
};

enum precision {
    PRECISION_FP32,
    PRECISION_BF16,
};

enum quoting {
    QUOTING_AUTO,
    QUOTING_STANDARD,
    QUOTING_BACKSLASH,
    QUOTING_NONE,
};

enum transform {
    TRANSFORM_LOG,
    TRANSFORM_STANDARDIZE,
    TRANSFORM_BUCKET,
    TRANSFORM_NONE,
};

struct job {
    /* Cluster */
    const char *job_name;
    struct strings endpoints;
    uint64_t server_id;
    const char *listen;

    bool keep_serving;
    uint64_t server_threads;
    uint64_t pservers;
    uint64_t trainers;
    uint64_t trainer_id;
    uint64_t threads;
    double peer_timeout_s;
    uint64_t parent_pid;

    /* Placement */
    int role;
    const char *current_endpoint;
    int launcher;
    uint64_t port;
    const char *node_ips;
    uint64_t node_id;
    const char *current_node_ip;
    uint64_t nproc_per_node;

    /* Access */
    const char *token_file;
    const char *tls_cert;
    const char *tls_key;
    const char *tls_ca;
    bool tls_own_name;
    bool insecure;
    const struct credentials
        *credentials; /* no option: what those files hold, once they are read */

    /* Mode */
    int mode;
    uint64_t slices;
    uint64_t max_staleness;
    uint64_t geo_steps;
    uint64_t geo_cache_rows;

    /* Communicator */
    uint64_t send_queue_size;
    uint64_t max_merge_var_num;
    uint64_t send_wait_times;
    bool is_sgd_optimizer;
    bool independent_recv_thread;
    uint64_t min_send_grad_num_before_recv;
    bool merge_sparse_grad;
    uint64_t thread_pool_size;
    bool fake_rpc;
    bool sends_directly; /* no option: one thread has nothing to merge, and no other knob is set */

    /* Data */
    struct strings train;
    struct strings dev;
    struct strings test;
    const char *format;
    const char *pipe_command;
    const char *max_bad_lines;
    const char *bad_lines_file;
    bool shuffle;
    uint64_t shuffle_window;
    int split;
    double negative_sample_rate;
    double upstream_sample_rate;

    /* Columns */
    const char *label;
    const char *positive;
    const char *weight;
    const char *dense;
    const char *dense_transform;
    uint64_t buckets;
    const char *multi;
    const char *multi_separator;
    const char *pooling;
    const char *features;
    const char *ignore;
    const char *columns;
    int separator;
    int quoting;
    int decimal;

    /* Model */
    const char *model;
    uint64_t dim;
    struct indexes hidden;
    struct indexes bottom_hidden;
    uint64_t cross_layers;
    double embedding_scale;
    double dropout;
    bool batch_norm;

    /* Training */
    uint64_t batch_size;
    uint64_t epochs;
    uint64_t steps;
    uint64_t seed;
    const char *optimizer;
    double lr;
    const char *sparse_optimizer;
    double sparse_lr;
    double momentum;
    double ftrl_l1;
    double ftrl_l2;
    double ftrl_beta;
    double l2;
    double sparse_l2;
    int l2_rows;
    double weight_decay;
    double clip_norm;
    const char *init_params;

    /* Schedule */
    int lr_schedule;
    uint64_t lr_decay_steps;
    double lr_decay_rate;
    double warmup_proportion;

    /* Evaluation */
    uint64_t validation_steps;
    int metric;
    const char *group_by;
    uint64_t early_stop;
    uint64_t progressive_window;

    /* Launch scripts */
    bool do_train;
    bool do_val;
    bool do_test;
    bool is_distributed;
    bool use_cuda;

    /* State */
    const char *checkpoints;
    const char *continue_from;
    bool change_columns;
    uint64_t save_steps;
    double save_seconds;
    uint64_t keep_checkpoints;
    uint64_t max_restarts;
    uint64_t recoveries; /* no option: 0 until this process starts over, and then the job's count */

    /* Tables */
    uint64_t memory_limit;
    uint64_t admit_count;
    uint64_t admit_sketch;
    uint64_t row_ttl_steps;

    /* Gates */
    const char *wait_for;
    double wait_seconds;
    double min_auc;
    double min_calibration;
    double max_calibration;

    /* Speed */
    int precision;
    int device;
    const char *cpu_level;

    /* Output */
    const char *summary;
    const char *loss_log;
    uint64_t log_steps;
    const char *log_dir;
    const char *report;
    const char *curves;
    const char *tensorboard;
    bool verbose;
    const char *metrics_listen;

    /* sounder compare */
    double delta;
    const char *baseline;
    const char *save_baseline;
    double auc_delta;

    /* sounder grid */
    const char *grid_bsz;
    const char *grid_epoch;
    const char *grid_lr;
    const char *grid_dir;

    /* The other tools */
    const char *from;
    struct strings input;
    uint64_t examples;
    const char *output;

    bool json;
    bool watch;
    /* General */
    const char *config;
    bool print_config;
    bool help;
    bool version;
};

static inline uint64_t job_timeout_ms(const struct job *job)
{
    return (uint64_t)(job->peer_timeout_s * 1000);
}
/* Where threads share a trainer's weights and queue, one that waits its turn makes stale gradients.
 */
static inline bool job_prefers_throughput(const struct job *job)
{
    return job->mode == MODE_SYNC || job->sends_directly;
}

/* Whether the learning rates depend on how many steps there will be. */
static inline bool job_needs_total_steps(const struct job *job)
{
    return job->warmup_proportion > 0 || job->lr_schedule == SCHEDULE_LINEAR ||
           job->lr_schedule == SCHEDULE_COSINE;
}

/* Whether evaluations on --dev change the course of training. */
static inline bool job_is_steered(const struct job *job)
{
    return job->early_stop != UNSET || job->lr_schedule == SCHEDULE_PLATEAU;
}

/* Whether rows outside a batch only shrink, which they can catch up on later. */
static inline bool job_decays_rows_lazily(const struct job *job)
{
    return job->l2_rows == L2_ROWS_ALL && strcmp(job->sparse_optimizer, "sgd") == 0 &&
           (job->sparse_l2 > 0 || job->weight_decay > 0);
}
