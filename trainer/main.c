/* The trainer daemon. The main thread handles signals while another does the work. */
#include <unistd.h>

#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/daemon/health.h"
#include "common/daemon/program.h"
#include "common/model/backend/backend.h"
#include "common/model/backend/device.h"
#include "common/options/paddle.h"
#include "common/rpc/rpc.h"
#include "trainer/session/session.h"

/* How long the working thread has to notice that the job is over. A write can block for good. */
enum {
    WIND_UP_MS = 10000
};

struct trainer {
    const struct options *options;
    struct setup setup;
    struct config_signature signature;
    struct job_control control;
    struct event_loop loop;
    struct health health;
    struct kernel_names kernels;
    bool ready;
    struct thread worker;
    atomic_bool working;
    uint64_t first_signal_ms;
    uint64_t over_since_ms;
    int exit_status;
};

static void work(void *context)
{
    struct trainer *trainer = context;
    struct error error;
    if (work_through_job(trainer->options, &trainer->setup, &trainer->control, &error) &&
        trainer->setup.job->cluster.trainer_id == 0) {
        job_control_end(&trainer->control, EXIT_DONE, "done");
    }
    atomic_store(&trainer->working, false);
    event_loop_poke(&trainer->loop);
}

static void on_signal(void *context, int signal_number)
{
    struct trainer *trainer = context;
    if (signal_insists(&trainer->first_signal_ms)) {
        job_control_stop_now(&trainer->control, EXIT_SIGNAL_BASE + signal_number);
    }
    if (job_control_stop(&trainer->control, signal_number)) {
        log_info("%s", stop_reason(EXIT_SIGNAL_BASE + signal_number).text);
    }
    event_loop_poke(&trainer->loop);
}

static void on_tick(void *context)
{
    struct trainer *trainer = context;
    if (trainer->ready) {
        health_tick(&trainer->health, trainer->control.member);
    }
    int stop_status = job_control_stop_status(&trainer->control);
    if (stop_status && trainer->setup.job->cluster.trainer_id == 0 &&
        !atomic_load(&trainer->control.saves_on_stop)) {
        job_control_stop_now(&trainer->control, stop_status);
    }
    if (!job_control_is_over(&trainer->control, &trainer->exit_status)) {
        trainer->over_since_ms = clock_ms();
    } else if (!atomic_load(&trainer->working)) {
        event_loop_stop(&trainer->loop);
    } else if (clock_ms() >= trainer->over_since_ms + WIND_UP_MS) {
        log_warning("the working thread is stuck; leaving without it");
        _exit(trainer->exit_status);
    }
}

static void on_over(void *context)
{
    struct trainer *trainer = context;
    event_loop_poke(&trainer->loop);
}

static bool check_rereading(const struct setup *setup, struct error *error)
{
    const char *pipe = setup_pipe(setup);
    if (setup->job->cluster.recoveries != 0 && pipe) {
        return FAIL(error, STATUS_FAILED,
                    "the job cannot start over, since %s cannot be read again",
                    files_display_name(pipe));
    }
    return true;
}

/* `failure` is NULL, or why this trainer cannot start. */
static bool join_cluster(struct trainer *trainer, const struct error *failure, struct error *error)
{
    const struct job *job = trainer->setup.job;
    setup_signature(&trainer->setup, &trainer->signature);
    trainer->kernels = device_kernels();
    struct member_config config = {.cluster = &job->cluster,
                                   .saves = job->saving.checkpoints != NULL,
                                   .role = SOUNDER__ROLE__ROLE_TRAINER,
                                   .id = (uint32_t)job->cluster.trainer_id,
                                   .coordinator = job->cluster.endpoints.items[0],
                                   .signature = &trainer->signature,
                                   .kernels = trainer->kernels.text,
                                   .meter = &trainer->control.meter,
                                   .loads = job->cluster.trainer_id == 0,
                                   .failure = failure,
                                   .on_over = on_over,
                                   .context = trainer};
    trainer->control.member = member_create(&config, error);
    return trainer->control.member != NULL;
}

/* A trainer that cannot start still joins its cluster, to tell the others why. */
static int see_job_through(struct trainer *trainer, const struct options *options)
{
    const struct job *job = &options->job;
    struct error error;
    bool ready = setup_init(&trainer->setup, job, &error) &&
                 check_rereading(&trainer->setup, &error) &&
                 device_select((enum device)job->training.device, job->cluster.trainer_id, &error);
    trainer->setup.slices_given = options_given(options, "slices");
    if (ready) {
        setup_describe(&trainer->setup, options);
        paddle_warn_of_batch_size(options);
    } else {
        job_control_fail(&trainer->control, &error);
        event_loop_poke(&trainer->loop);
    }
    if (job->cluster.endpoints.count > 0 && !join_cluster(trainer, ready ? NULL : &error, &error)) {
        return log_failure(&error);
    }
    trainer->ready = ready;
    atomic_store(&trainer->working, ready);
    if (ready && !thread_start(&trainer->worker, "train", work, trainer, &error)) {
        atomic_store(&trainer->working, false);
        job_control_fail(&trainer->control, &error);
    }
    event_loop_run(&trainer->loop);
    thread_join(&trainer->worker);
    if (trainer->control.member) {
        trainer->exit_status =
            program_final_status(job, trainer->control.member, trainer->exit_status);
    }
    member_destroy(trainer->control.member);
    return trainer->exit_status;
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct trainer trainer = {options, .over_since_ms = clock_ms()};
    job_control_init(&trainer.control, job);
    struct error error;
    log_set_name("trainer %u", (unsigned)job->cluster.trainer_id);
    if ((job->reporting.log_dir &&
         !log_keep(job->reporting.log_dir, job->cluster.job_name, &error)) ||
        !setup_check_place(job, &error) || !backend_cpu_select(job->training.cpu_level, &error) ||
        !event_loop_init(&trainer.loop, (struct event_hooks){on_signal, on_tick, &trainer},
                         &error)) {
        return log_failure(&error);
    }
    bool clustered = job->cluster.endpoints.count > 0;
    if (clustered && job_prefers_throughput(job)) {
        thread_prefer_throughput();
    }
    if (clustered) {
        rpc_init(job->cluster.endpoints.count);
    }
    int status = health_init(&trainer.health, &job->reporting, job->cluster.endpoints.count,
                             job->cluster.endpoints.count + job->cluster.trainer_id, &error)
                     ? see_job_through(&trainer, options)
                     : log_failure(&error);
    health_close(&trainer.health);
    if (clustered) {
        rpc_close();
    }
    setup_close(&trainer.setup);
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
        run, .networked = true, .starts_job = true};
    return program_main(&TRAINER, argv + MIN(argc, 1));
}
