/* sounder run */
#include "cli/commands.h"
#include "cli/launcher.h"
#include "common/base/log.h"
#include "common/options/paddle.h"

static int run_here(struct launch *launch)
{
    const struct placement *placement = &launch->placement;
    struct job job = launch->options->job;
    if (!placement->placed && job.cluster.endpoints.count > 0) {
        log_warning("--endpoints is not used: sounder run starts --pservers of its own");
    }
    job.cluster.pservers = placement->all_pservers;
    job.cluster.trainers = placement->trainers.end - placement->trainers.begin;
    if (placement->placed) {
        job.cluster.min_trainers = UNSET; /* it counts the other hosts' trainers too */
    }
    struct error error;
    bool piped = false;
    if (!launch_check(&job, placement->trainers.begin, 1, &piped, &error)) {
        return log_failure(&error);
    }
    launch->saves = job.saving.checkpoints != NULL;
    launch->restarts = launch->saves && !piped ? job.launch.max_restarts : 0;
    return launch_job(launch);
}

static int run(const struct options *options)
{
    struct launch launch = {.options = options};
    struct error error;
    int status;
    paddle_warn_of_batch_size(options);
    if (placement_find(&launch.placement, &options->job.cluster, &options->job.launch, &error)) {
        status = launch.placement.is_daemon ? launch_become_daemon(&launch) : run_here(&launch);
    } else {
        status = log_failure(&error);
    }
    strings_close(&launch.placement.flags);
    return status;
}

const struct program COMMAND_RUN = {
    .name = "sounder",
    .usage =
        "Usage: sounder run --train PATH [--test PATH] [--pservers N --trainers N] [OPTION]...\n"
        "Starts the pservers and trainers on this host, and sees the job through. Under Slurm,\n"
        "mpirun, Kubernetes or Paddle's launcher it becomes the daemon that its rank stands for.\n",
    .run = run,
    .starts_job = true};
