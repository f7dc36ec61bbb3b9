/* sounder run */
#include "cli/auto.h"
#include "cli/commands.h"
#include "cli/launcher.h"
#include "common/base/log.h"
#include "common/options/no_effect.h"
#include "common/options/paddle.h"
#include "trainer/report/next_steps.h"

/* Of a job's hosts or ranks, that one speaks for all. */
static bool has_first_trainer(const struct placement *placement)
{
    return placement->trainers.begin == 0 && placement->trainers.end > 0;
}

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
    int status = launch_job(launch);
    if (status == EXIT_DONE && has_first_trainer(placement)) {
        next_steps_log(launch->options);
    }
    return status;
}

static int run_chosen(struct launch *launch)
{
    if (launch->placement.placed) {
        log_error(
            "--auto would choose on each of this job's hosts; run it on one, and give the job "
            "file that it prints to all");
        return EXIT_FATAL;
    }
    struct options chosen;
    int status = auto_choose(launch->options, &chosen);
    if (status == EXIT_DONE) {
        no_effect_warn_after_auto(launch->options, &chosen);
        struct launch final = {.options = &chosen, .placement = launch->placement};
        status = run_here(&final);
    }
    options_close(&chosen);
    return status;
}

/* Its warnings and the trials of --auto are in no daemon's log. */
static bool keep_log(const struct launch *launch, struct error *error)
{
    const struct job *job = &launch->options->job;
    return !job->reporting.log_dir || !has_first_trainer(&launch->placement) ||
           log_keep(job->reporting.log_dir, job->cluster.job_name, error);
}

static int run(const struct options *options)
{
    struct launch launch = {.options = options};
    struct error error;
    int status;
    if (placement_find(&launch.placement, &options->job.cluster, &options->job.launch, &error) &&
        keep_log(&launch, &error)) {
        paddle_warn_of_batch_size(options);
        if (has_first_trainer(&launch.placement)) {
            no_effect_warn(options, "run");
        }
        status = options->job.tool.automatic  ? run_chosen(&launch)
                 : launch.placement.is_daemon ? launch_become_daemon(&launch)
                                              : run_here(&launch);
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
    .starts_job = true,
    .warns_itself = true};
