#include "common/options/defaults.h"

#include <sched.h>
#include <string.h>

#include "common/options/table.h"
#include "common/store/optimizer.h"

static const double CTR_LR = 1e-4;

static uint64_t usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (uint64_t)CPU_COUNT(&cores) : 1;
}

static void default_count(uint64_t *count, uint64_t value)
{
    *count = *count == UNSET ? value : *count;
}

static void default_name(const char **name, const char *value)
{
    *name = *name ? *name : value;
}

static void derive_training(struct options *options)
{
    struct job *job = &options->job;
    bool ctr = strcmp(job->model, "ctr") == 0;

    default_name(&job->optimizer, ctr ? "sgd" : "adam");
    default_name(&job->sparse_optimizer, ctr ? job->optimizer : "adagrad");
    if (!options_given(options, "lr")) {
        job->lr = ctr ? CTR_LR : optimizer_find(job->optimizer)->default_lr;
    }
    if (!options_given(options, "sparse-lr")) {
        bool one_kind = strcmp(job->optimizer, job->sparse_optimizer) == 0;
        job->sparse_lr = one_kind ? job->lr : optimizer_find(job->sparse_optimizer)->default_lr;
    }
    if (!options_given(options, "sparse-l2")) {
        job->sparse_l2 = job->l2;
    }
    if (!options_given(options, "lr-decay-rate")) {
        job->lr_decay_rate = job->lr_schedule == SCHEDULE_PLATEAU ? 0.1 : 0.999;
    }
}

static void follow_launch_script(struct job *job)
{
    job->steps = job->do_train ? job->steps : 0;
    job->device = job->use_cuda ? DEVICE_CUDA : job->device;
    if (!job->do_val) {
        strings_close(&job->dev);
    }
    if (!job->do_test) {
        strings_close(&job->test);
    }
    if (!job->is_distributed) {
        strings_close(&job->endpoints);
        job->pservers = 0;
        job->trainers = 1;
        job->trainer_id = 0;
        job->role = MEMBER_ANY;
        job->launcher = LAUNCHER_NONE;
        job->node_ips = NULL;
    }
}

static bool sends_directly(const struct options *options)
{
    const struct job *job = &options->job;
    bool direct = job->mode == MODE_ASYNC && job->threads == 1 && job->max_merge_var_num == 1 &&
                  job->endpoints.count > 0;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        direct &= !option->communicator || !options_given(options, option->name) ||
                  strcmp(option->name, "max-merge-var-num") == 0;
    }
    return direct;
}

/* A trainer's --current-endpoint is no pserver's, so that leaves the id unset. */
static void derive_server_id(struct job *job)
{
    for (size_t i = 0; job->current_endpoint && i < job->endpoints.count; i++) {
        if (strcasecmp(job->endpoints.items[i], job->current_endpoint) == 0) {
            default_count(&job->server_id, i);
        }
    }
    default_count(&job->server_id, job->current_endpoint ? UNSET : 0);
}

void defaults_derive(struct options *options)
{
    struct job *job = &options->job;
    follow_launch_script(job);
    derive_server_id(job);
    derive_training(options);
    default_count(&job->slices, job->trainers * job->threads);
    /* A save keeps one thread busy, and the coordinator must go on answering. */
    uint64_t fewest = job->pservers > 0 && !job->checkpoints ? 1 : 2;
    uint64_t cores = usable_cores() / MAX(job->pservers, 1);
    default_count(&job->server_threads, MIN(MAX(cores, fewest), 16));
    default_count(&job->send_queue_size, 2 * job->threads);
    default_count(&job->max_merge_var_num, job->threads);
    default_count(&job->min_send_grad_num_before_recv, job->threads);
    job->sends_directly = sends_directly(options);
    if (!options_given(options, "is-sgd-optimizer")) {
        job->is_sgd_optimizer =
            strcmp(job->optimizer, "sgd") == 0 && strcmp(job->sparse_optimizer, "sgd") == 0;
    }
}
