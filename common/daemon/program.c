#include "common/daemon/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "common/base/shortage.h"
#include "common/base/thread.h"
#include "common/base/version.h"
#include "common/base/watch.h"
#include "common/base/watchdog.h"
#include "common/checkpoint/checkpoint.h"
#include "common/options/help.h"
#include "common/options/job_signature.h"
#include "common/options/no_effect.h"
#include "common/options/print.h"
#include "common/rpc/credentials.h"
#include "proto/sounder.pb-c.h"

/* If a standard stream is closed, the next file to be opened would take its place. */
static void fill_standard_streams(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO) {
    }
    if (fd >= 0) {
        close(fd);
    }
}

static bool exists(const char *path)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    bool found = access(path, F_OK) == 0;
    watch_end(&watch);
    return found;
}

/* Network file systems tell of no change, so it looks again and again. */
static bool await_marker(const struct launch_settings *launch, struct error *error)
{
    struct deadline deadline = {.timeout_ms = UINT64_MAX};
    struct wait wait = wait_begin(&deadline);
    while (launch->wait_for && !exists(launch->wait_for)) {
        if (errno != ENOENT) {
            return FAIL(error, STATUS_INVALID, "--wait-for %s: %s", launch->wait_for,
                        strerror(errno));
        }
        if ((double)(clock_ms() - wait.start_ms) >= launch->wait_seconds * 1000) {
            return FAIL(error, STATUS_FAILED, "gave up after %g s (--wait-seconds) waiting for %s",
                        launch->wait_seconds, launch->wait_for);
        }
        if (wait_notice_due(&wait)) {
            log_info("waiting for %s", launch->wait_for);
        }
        sd_notify(0, "EXTEND_TIMEOUT_USEC=60000000\nSTATUS=waiting for the data");
        poll(NULL, 0, WAIT_CHECK_MS);
    }
    return true;
}

static bool prepare(const struct program *program, const struct job *job,
                    struct credentials *credentials, struct error *error)
{
    bool has_peers = program->networked && job->cluster.endpoints.count > 0;
    shortage_make_room();
    /* Another tool's log may wait in a pager with its results, for as long as the user likes. */
    if (program->starts_job || program->outlasts_stalls) {
        TRY(log_start_writer(error));
    }
    uint64_t timeout_ms =
        program->outlasts_stalls ? WAIT_FOREVER : cluster_timeout_ms(&job->cluster);
    TRY(watchdog_start(timeout_ms, has_peers, error));
    if (program->starts_job) {
        TRY(await_marker(&job->launch, error));
    }
    return !program->networked || credentials_read(credentials, &job->access, error);
}

static int run_program(const struct program *program, struct options *options)
{
    struct job *job = &options->job;
    struct credentials credentials = {0};
    struct error error;
    int status = EXIT_START_OVER;
    job->cluster.credentials = &credentials;
    if (!prepare(program, job, &credentials, &error)) {
        status = log_failure(&error);
    }
    while (status >= EXIT_START_OVER) {
        status = program->run(options);
        watchdog_resume();
        if (status >= EXIT_START_OVER && watchdog_stop_status()) {
            status = watchdog_stop_status();
        } else if (status >= EXIT_START_OVER) {
            job->cluster.recoveries = (uint64_t)(status - EXIT_START_OVER) + 1;
        }
    }
    credentials_close(&credentials);
    job->cluster.credentials = NULL;
    return status;
}

int program_main(const char *command, const struct program *program, char *const *arguments)
{
    fill_standard_streams();
    log_set_name("%s", program->name);
    struct options options;
    struct error error;
    int status = EXIT_DONE;
    if (!options_load(&options, arguments, &error) ||
        !process_follow_parent((uint32_t)options.job.launch.parent_pid, &error)) {
        status = log_failure(&error);
    } else if (options.job.help) {
        help_print(command, program->usage);
    } else if (options.job.version) {
        printf("sounder " SOUNDER_VERSION
               "\nwire protocol %d\ncheckpoint format %d\nexport format %d\n",
               SOUNDER__PROTOCOL__PROTOCOL_VERSION, CHECKPOINT_FORMAT, EXPORT_FORMAT);
    } else if (options.job.print_config) {
        print_config(&options);
    } else {
        if (!program->warns_itself) {
            no_effect_warn(&options, command);
        }
        status = run_program(program, &options);
    }
    options_close(&options);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        log_error("cannot write to standard output: %s", strerror(errno));
        status = EXIT_RETRY;
    }
    watchdog_wind_up(status);
    log_flush();
    return status;
}

int program_final_status(const struct job *job, struct member *member, int status)
{
    const char *folder = job->saving.checkpoints;
    struct config_signature signature;
    signature_of_job(&signature, job);
    if (status != EXIT_RETRY || !folder || !member_waited_in_vain(member) ||
        !checkpoint_ends_job(folder, &signature)) {
        return status;
    }
    log_info("nobody else came, and %s holds this job's final checkpoint, so it is done", folder);
    return EXIT_DONE;
}
