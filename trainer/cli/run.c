/* sounder run */
#include "common/base/log.h"
#include "trainer/cli/commands.h"
#include "trainer/cli/launcher.h"
#include "trainer/run/setup.h"

/* Makes trainer 0's checks first, so that a mistake is reported once and starts no process. */
static bool check_job(const struct job *given, struct error *error)
{
    if (given->trainers > 1 && given->pservers == 0) {
        return FAIL(error, STATUS_INVALID,
                    "several trainers need pservers to meet at: add --pservers 1, or use one "
                    "trainer with --threads");
    }
    struct job job = *given;
    job.trainer_id = 0;
    struct setup setup;
    bool ok = setup_init(&setup, &job, error);
    if (ok && setup.train.pipe && job.trainers > 1) {
        ok = FAIL(error, STATUS_INVALID, "the trainers of sounder run cannot share %s",
                  files_display_name(setup.train.pipe));
    }
    setup_close(&setup);
    return ok;
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct error error;
    if (!check_job(job, &error)) {
        return log_failure(&error);
    }
    if (job->endpoints.count > 0) {
        log_warning("--endpoints is not used: sounder run starts --pservers of its own");
    }
    return launch_job(&(struct launch){options, job->pservers, job->trainers});
}

const struct program COMMAND_RUN = {
    "sounder",
    "Usage: sounder run --train PATH [--test PATH] [--pservers N --trainers N] [OPTION]...\n"
    "Starts the pservers and trainers on this host, and sees the job through.\n",
    run};
