/* sounder run */
#include "cli/commands.h"
#include "cli/launcher.h"
#include "common/base/log.h"
#include "common/options/paddle.h"

static int run_here(const struct options *options, const struct placement *placement)
{
    struct job job = options->job;
    struct launch launch = {options, job.cluster.pservers, job.cluster.trainers,
                            .saves = job.saving.checkpoints != NULL};
    if (placement->placed) {
        launch = (struct launch){options, .placement = placement, .saves = launch.saves};
        job.cluster.pservers = placement->all_pservers;
        job.cluster.trainers = placement->trainers.end - placement->trainers.begin;
    } else if (job.cluster.endpoints.count > 0) {
        log_warning("--endpoints is not used: sounder run starts --pservers of its own");
    }
    struct error error;
    bool piped = false;
    if (!launch_check(&job, placement->trainers.begin, 1, &piped, &error)) {
        return log_failure(&error);
    }
    launch.restarts = job.saving.checkpoints && !piped ? job.launch.max_restarts : 0;
    return launch_job(&launch);
}

static int run(const struct options *options)
{
    struct placement placement;
    struct error error;
    paddle_warn_of_batch_size(options);
    int status = placement_find(&placement, options, &error) ? EXIT_DONE : log_failure(&error);
    if (status == EXIT_DONE) {
        status = placement.is_daemon
                     ? launch_become_daemon(&(struct launch){options, .placement = &placement})
                     : run_here(options, &placement);
    }
    strings_close(&placement.flags);
    return status;
}

const struct program COMMAND_RUN = {
    "sounder",
    "Usage: sounder run --train PATH [--test PATH] [--pservers N --trainers N] [OPTION]...\n"
    "Starts the pservers and trainers on this host, and sees the job through. Under Slurm,\n"
    "mpirun, Kubernetes or Paddle's launcher it becomes the daemon that its rank stands for.\n",
    .run = run, .starts_job = true};
