#include "common/options/defaults.h"

#include "common/base/thread.h"
#include "common/store/optimizer.h"

static const double CTR_LR = 1e-4;

static void default_count(uint64_t *count, uint64_t value)
{
    *count = *count == UNSET ? value : *count;
}

static void default_name(const char **name, const char *value)
{
    *name = *name ? *name : value;
}

static void derive_optimizer(const struct options *options, struct optimizer_settings *optimizer,
                             bool ctr)
{
    default_name(&optimizer->dense_optimizer, ctr ? "sgd" : "adam");
    default_name(&optimizer->sparse_optimizer, ctr ? optimizer->dense_optimizer : "adagrad");
    const struct optimizer *dense = optimizer_find(optimizer->dense_optimizer);
    const struct optimizer *sparse = optimizer_find(optimizer->sparse_optimizer);
    if (!options_given(options, "lr")) {
        optimizer->lr = ctr ? CTR_LR : dense->default_lr;
    }
    if (!options_given(options, "sparse-lr")) {
        optimizer->sparse_lr = sparse == dense ? optimizer->lr : sparse->default_lr;
    }
    if (!options_given(options, "sparse-l2")) {
        optimizer->sparse_l2 = optimizer->l2;
    }
    if (!options_given(options, "lr-decay-rate")) {
        optimizer->lr_decay_rate = optimizer->lr_schedule == SCHEDULE_PLATEAU ? 0.1 : 0.999;
    }
}

static void follow_launch_script(struct job *job)
{
    job->training.steps = job->launch.do_train ? job->training.steps : 0;
    job->training.device = job->launch.use_cuda ? DEVICE_CUDA : job->training.device;
    if (!job->launch.do_val) {
        strings_close(&job->data.dev);
    }
    if (!job->launch.do_test) {
        strings_close(&job->data.test);
    }
    if (!job->launch.is_distributed) {
        strings_close(&job->cluster.endpoints);
        job->cluster.pservers = 0;
        job->cluster.trainers = 1;
        job->cluster.trainer_id = 0;
        job->launch.role = MEMBER_ANY;
        job->launch.launcher = LAUNCHER_NONE;
        job->launch.node_ips = NULL;
    }
}

/* A model file names its own columns. no_effect.c warns of these options. */
static void drop_column_roles(struct column_settings *columns)
{
    columns->label = columns->dense = columns->multi = columns->features = columns->ignore = NULL;
}

static bool sends_directly(const struct options *options)
{
    const struct job *job = &options->job;
    bool direct = job->cluster.mode == MODE_ASYNC && job->cluster.threads == 1 &&
                  job->communicator.max_merge_var_num == 1 && job->cluster.endpoints.count > 0;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        direct &= !option->communicator || !options_given(options, option->name) ||
                  strcmp(option->name, "max-merge-var-num") == 0;
    }
    return direct;
}

/* A trainer's --current-endpoint is no pserver's, so that leaves the id unset. */
static void derive_server_id(struct job *job)
{
    for (size_t i = 0; job->cluster.current_endpoint && i < job->cluster.endpoints.count; i++) {
        if (strcasecmp(job->cluster.endpoints.items[i], job->cluster.current_endpoint) == 0) {
            default_count(&job->cluster.server_id, i);
        }
    }
    default_count(&job->cluster.server_id, job->cluster.current_endpoint ? UNSET : 0);
}

void defaults_derive(struct options *options)
{
    struct job *job = &options->job;
    follow_launch_script(job);
    derive_server_id(job);
    job->reporting.metrics_port_shared =
        options->settings[option_named("metrics-listen") - OPTIONS].origin == ORIGIN_FILE;
    job->columns.for_ctr_model = strcmp(job->model.name, "ctr") == 0;
    if (model_is_file(&job->model)) {
        drop_column_roles(&job->columns);
    }
    derive_optimizer(options, &job->optimizer, job->columns.for_ctr_model);
    job->optimizer.batches_per_step = job->cluster.mode == MODE_SYNC ? 1 : job->cluster.trainers;
    job->evaluation.metric_given = options_given(options, "metric");
    job->cluster.trainers_given = options_given(options, "trainers");
    default_count(&job->cluster.slices, job->cluster.trainers * job->cluster.threads);
    job->saving.lock_timeout_ms = cluster_timeout_ms(&job->cluster);
    /* A save keeps one thread busy, and the coordinator must go on answering. */
    uint64_t fewest =
        job->cluster.pservers > 0 && !job->saving.checkpoints && !job->saving.publish ? 1 : 2;
    uint64_t cores = thread_usable_cores() / MAX(job->cluster.pservers, 1);
    default_count(&job->cluster.server_threads, MIN(MAX(cores, fewest), 16));
    default_count(&job->communicator.send_queue_size, 2 * job->cluster.threads);
    default_count(&job->communicator.max_merge_var_num, job->cluster.threads);
    default_count(&job->communicator.min_send_grad_num_before_recv, job->cluster.threads);
    job->communicator.merge_given = options_given(options, "max-merge-var-num");
    job->communicator.pull_interval_given = options_given(options, "min-send-grad-num-before-recv");
    job->communicator.sends_directly = sends_directly(options);
    if (!options_given(options, "is-sgd-optimizer")) {
        job->communicator.is_sgd_optimizer = strcmp(job->optimizer.dense_optimizer, "sgd") == 0 &&
                                             strcmp(job->optimizer.sparse_optimizer, "sgd") == 0;
    }
}
