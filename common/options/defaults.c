#include "common/options/defaults.h"

#include <sched.h>
#include <string.h>

#include "common/store/optimizer.h"

static uint64_t usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (uint64_t)CPU_COUNT(&cores) : 1;
}

void defaults_derive(struct options *options)
{
    struct job *job = &options->job;
    if (job->slices == UNSET) {
        job->slices = job->trainers * job->threads;
    }
    if (job->server_threads == UNSET) {
        job->server_threads = MIN(MAX(usable_cores(), 2), 16);
    }
    if (!options_given(options, "lr")) {
        job->lr = optimizer_find(job->optimizer)->default_lr;
    }
    if (!options_given(options, "sparse-lr")) {
        bool one_kind = strcmp(job->optimizer, job->sparse_optimizer) == 0;
        job->sparse_lr = one_kind ? job->lr : optimizer_find(job->sparse_optimizer)->default_lr;
    }
}
