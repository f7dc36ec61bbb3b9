/* sounder run */
#include "common/base/log.h"
#include "trainer/cli/commands.h"
#include "trainer/cli/launcher.h"

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct error error;
    bool piped = false;
    if (!launch_check(job, 1, &piped, &error)) {
        return log_failure(&error);
    }
    if (job->endpoints.count > 0) {
        log_warning("--endpoints is not used: sounder run starts --pservers of its own");
    }
    return launch_job(&(struct launch){
        options, job->pservers, .trainers = job->trainers, .saves = job->checkpoints != NULL,
        .restarts = job->checkpoints && !piped ? job->max_restarts : 0});
}

const struct program COMMAND_RUN = {
    "sounder",
    "Usage: sounder run --train PATH [--test PATH] [--pservers N --trainers N] [OPTION]...\n"
    "Starts the pservers and trainers on this host, and sees the job through.\n",
    run};
