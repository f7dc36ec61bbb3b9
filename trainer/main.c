/* The trainer daemon. The main thread handles signals while another does the work. */
#include <math.h>

#include "common/base/event_loop.h"
#include "common/base/gauges.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/base/watchdog.h"
#include "common/daemon/health.h"
#include "common/daemon/program.h"
#include "common/model/backend/backend.h"
#include "common/model/backend/device.h"
#include "common/options/paddle.h"
#include "common/rpc/rpc.h"
#include "trainer/loop/train.h"
#include "trainer/session/option_checks.h"
#include "trainer/session/own_trainer.h"

struct trainer {
    struct session session;
    struct handover handover;
    struct event_loop loop;
    struct health health;
    struct kernel_names kernels;
    bool ready;
    struct thread worker;
    atomic_bool working;
    int exit_status;
};

static void work(void *context)
{
    struct trainer *trainer = context;
    struct session *session = &trainer->session;
    struct error error;
    if (!train_job(session, &error)) {
        job_control_fail(&session->control, &error);
    } else if (setup_is_chief(&session->setup)) {
        job_control_end(&session->control, EXIT_DONE, "done");
    }
    session_stop(session);
    atomic_store(&trainer->working, false);
    event_loop_poke(&trainer->loop);
}

static void on_signal(void *context, int signal_number)
{
    struct trainer *trainer = context;
    if (watchdog_user_insists()) {
        job_control_stop_now(&trainer->session.control, EXIT_SIGNAL_BASE + signal_number);
    }
    if (job_control_stop(&trainer->session.control, signal_number)) {
        log_info("%s", stop_reason(EXIT_SIGNAL_BASE + signal_number).text);
    }
    event_loop_poke(&trainer->loop);
}

static void on_tick(void *context)
{
    struct trainer *trainer = context;
    if (trainer->ready) {
        health_tick(&trainer->health, trainer->session.control.member);
    }
    int stop_status = job_control_stop_status(&trainer->session.control);
    if (stop_status && setup_is_chief(&trainer->session.setup) &&
        !atomic_load(&trainer->session.control.saves_on_stop)) {
        job_control_stop_now(&trainer->session.control, stop_status);
    }
    if (!job_control_is_over(&trainer->session.control, &trainer->exit_status)) {
        return;
    }
    watchdog_wind_up(trainer->exit_status);
    if (!atomic_load(&trainer->working)) {
        event_loop_stop(&trainer->loop);
    }
}

static void on_over(void *context)
{
    struct trainer *trainer = context;
    event_loop_poke(&trainer->loop);
}

/* A former chief's figures would go stale, and stand for the job's if it led again. */
static void forget_job_gauges(void)
{
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        if (GAUGE_NAMES[gauge].of_the_job) {
            gauge_set(gauge, NAN);
        }
    }
}

static bool prepare(struct session *session, struct error *error)
{
    const struct job *job = &session->options->job;
    struct setup *setup = &session->setup;
    struct assignment assignment = session->handover->identity.assignment;
    TRY(setup_init(setup, job, assignment, error));
    setup->slices_given = options_given(session->options, "slices");
    if (session->handover->identity.incarnation) {
        return true; /* the rest has been done for an earlier assignment */
    }
    if (job->cluster.recoveries > 0 && setup_pipe(setup)) {
        return FAIL(error, STATUS_FAILED,
                    "the job cannot start over, since %s cannot be read again",
                    files_display_name(setup_pipe(setup)));
    }
    TRY(device_select((enum device)job->training.device, job->cluster.trainer_id, error));
    option_checks_describe(setup, session->options);
    paddle_warn_of_batch_size(session->options);
    return true;
}

/* A trainer that cannot start still joins its cluster, to tell the others why. */
static int run_session(struct trainer *trainer)
{
    struct session *session = &trainer->session;
    struct error error;
    trainer->ready = prepare(session, &error);
    if (!trainer->ready) {
        job_control_fail(&session->control, &error);
        event_loop_poke(&trainer->loop);
    }
    trainer->kernels = device_kernels();
    struct member_config config = {.kernels = trainer->kernels.text,
                                   .failure = trainer->ready ? NULL : &error,
                                   .on_over = on_over,
                                   .context = trainer};
    if (!session_join(session, config, &error)) {
        return log_failure(&error);
    }
    atomic_store(&trainer->working, trainer->ready);
    if (trainer->ready && !thread_start(&trainer->worker, "train", work, trainer, &error)) {
        atomic_store(&trainer->working, false);
        job_control_fail(&session->control, &error);
    }
    event_loop_run(&trainer->loop);
    thread_join(&trainer->worker);
    struct member *member = session->control.member;
    return member ? program_final_status(&session->options->job, member, trainer->exit_status)
                  : trainer->exit_status;
}

/* One session for each assignment. */
static int run_sessions(struct trainer *trainer, const struct options *options)
{
    trainer->handover.identity.assignment = assignment_first(&options->job.cluster);
    for (;;) {
        session_init(&trainer->session, options);
        trainer->session.handover = &trainer->handover;
        int status = run_session(trainer);
        bool goes_on = session_hand_over(&trainer->session, &trainer->handover);
        session_close(&trainer->session);
        if (!goes_on) {
            return status;
        }
        if (!assignment_is_chief(&trainer->handover.identity.assignment)) {
            forget_job_gauges();
        }
        watchdog_resume();
    }
}

static bool open_process(struct trainer *trainer, const struct job *job, struct error *error)
{
    log_set_name("trainer %u", (unsigned)job->cluster.trainer_id);
    if (job->reporting.log_dir) {
        TRY(log_keep(job->reporting.log_dir, job->cluster.job_name, error));
    }
    TRY(option_checks_place(&job->cluster, error));
    TRY(backend_cpu_select(job->training.cpu_level, job->cluster.threads, error));
    return event_loop_init(&trainer->loop, (struct event_hooks){on_signal, on_tick, trainer},
                           error);
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct trainer trainer = {0};
    struct error error;
    if (job->launch.trainer_command && !own_trainer_exec(options, &error)) {
        return log_failure(&error);
    }
    if (!open_process(&trainer, job, &error)) {
        return log_failure(&error);
    }
    size_t pservers = job->cluster.endpoints.count;
    if (pservers > 0) {
        if (job_prefers_throughput(job)) {
            thread_prefer_throughput();
        }
        rpc_init(pservers);
    }
    int status = health_init(&trainer.health, &job->reporting, pservers,
                             pservers + job->cluster.trainer_id, &error)
                     ? run_sessions(&trainer, options)
                     : log_failure(&error);
    health_close(&trainer.health);
    if (pservers > 0) {
        rpc_close();
    }
    event_loop_close(&trainer.loop);
    return status;
}

int main(int argc, char **argv)
{
    static const struct program TRAINER = {
        "trainer",
        "Usage: trainer --train PATH [--endpoints HOST:PORT,... --trainers N --trainer-id I]\n"
        "               [OPTION]...\n"
        "Trains a model against pservers or, with no --endpoints, alone in this process.\n",
        run,
        .networked = true,
        .starts_job = true,
        .warns_itself = true};
    return program_main("trainer", &TRAINER, argv + MIN(argc, 1));
}
