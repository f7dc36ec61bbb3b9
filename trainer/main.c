/* The trainer daemon. The main thread handles signals while another does the work. */
#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/options/program.h"
#include "common/rpc/rpc.h"
#include "trainer/backend/blas.h"
#include "trainer/run/work.h"

enum {
    RUNNING = -1
};

struct trainer {
    struct setup setup;
    struct terms terms;
    struct event_loop loop;
    struct thread worker;
    atomic_bool working;
    int exit_status;

    /* In a cluster, the member knows how the job ends. */
    struct member *member;

    /* Alone, these do. */
    atomic_int lone_status;
    atomic_bool abandoned;
    struct patience patience;
};

/* Returns whether this call ended the job. */
static bool end_job(struct trainer *trainer, int exit_status, const char *reason)
{
    if (trainer->member) {
        return member_end(trainer->member, exit_status, reason);
    }
    int running = RUNNING;
    bool first = atomic_compare_exchange_strong(&trainer->lone_status, &running, exit_status);
    atomic_store(&trainer->abandoned, true);
    return first;
}

static void fail_job(struct trainer *trainer, const struct error *error)
{
    if (end_job(trainer, error_exit_status(error), error->message)) {
        log_failure(error);
    }
}

static void work(void *context)
{
    struct trainer *trainer = context;
    struct member *member = trainer->member;
    struct error error;
    if (!work_through_job(&trainer->setup, member,
                          member ? member_patience(member) : &trainer->patience, &error)) {
        fail_job(trainer, &error);
    } else if (trainer->setup.job->trainer_id == 0) {
        end_job(trainer, EXIT_DONE, "done");
    }
    atomic_store(&trainer->working, false);
    event_loop_poke(&trainer->loop);
}

static void on_signal(void *context, int signal_number)
{
    char reason[64];
    text_format(reason, sizeof reason, "stopped by %s", signal_name(signal_number).text);
    if (end_job(context, EXIT_SIGNAL_BASE + signal_number, reason)) {
        log_info("%s", reason);
    }
}

static void on_tick(void *context)
{
    struct trainer *trainer = context;
    if (atomic_load(&trainer->working)) {
        return;
    }
    trainer->exit_status = atomic_load(&trainer->lone_status);
    if (!trainer->member || member_is_over(trainer->member, &trainer->exit_status)) {
        event_loop_stop(&trainer->loop);
    }
}

static void on_over(void *context)
{
    struct trainer *trainer = context;
    event_loop_poke(&trainer->loop);
}

static bool check_place(const struct job *job, struct error *error)
{
    if (job->trainer_id >= job->trainers) {
        return FAIL(error, STATUS_INVALID, "--trainer-id %u needs --trainers of at least %u",
                    (unsigned)job->trainer_id, (unsigned)job->trainer_id + 1);
    }
    return job->trainers == 1 || job->endpoints.count > 0 ||
           FAIL(error, STATUS_INVALID,
                "several trainers need pservers to meet at: give --endpoints");
}

/* `failure` is NULL, or why this trainer cannot start. */
static bool join_cluster(struct trainer *trainer, const struct error *failure, struct error *error)
{
    const struct job *job = trainer->setup.job;
    setup_terms(&trainer->setup, &trainer->terms);
    struct member_config config = {.job = job,
                                   .role = SOUNDER__ROLE__ROLE_TRAINER,
                                   .id = (uint32_t)job->trainer_id,
                                   .coordinator = job->endpoints.items[0],
                                   .terms = &trainer->terms,
                                   .failure = failure,
                                   .on_over = on_over,
                                   .context = trainer};
    trainer->member = member_create(&config, error);
    return trainer->member != NULL;
}

/* A trainer that cannot start still joins its cluster, to tell the others why. */
static int see_job_through(struct trainer *trainer, const struct job *job)
{
    struct error error;
    bool ready = setup_init(&trainer->setup, job, &error);
    if (ready) {
        setup_describe(&trainer->setup);
    } else {
        log_failure(&error);
        atomic_store(&trainer->lone_status, error_exit_status(&error));
        event_loop_poke(&trainer->loop);
    }
    if (job->endpoints.count > 0 && !join_cluster(trainer, ready ? NULL : &error, &error)) {
        return log_failure(&error);
    }
    atomic_store(&trainer->working, ready);
    if (ready && !thread_start(&trainer->worker, "train", work, trainer, &error)) {
        atomic_store(&trainer->working, false);
        fail_job(trainer, &error);
    }
    event_loop_run(&trainer->loop);
    thread_join(&trainer->worker);
    member_destroy(trainer->member);
    return trainer->exit_status;
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct trainer trainer = {.lone_status = RUNNING};
    trainer.patience = (struct patience){job_timeout_ms(job), &trainer.abandoned, NULL};
    struct error error;
    log_set_name("trainer %u", (unsigned)job->trainer_id);
    if (!check_place(job, &error) || !simd_select(job->cpu_level, &error) ||
        !blas_load(strcmp(job->cpu_level, "auto") != 0, &error) ||
        !event_loop_init(&trainer.loop, (struct event_hooks){on_signal, on_tick, &trainer},
                         &error)) {
        return log_failure(&error);
    }
    bool clustered = job->endpoints.count > 0;
    if (clustered) {
        rpc_init();
    }
    int status = see_job_through(&trainer, job);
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
        run};
    return program_main(&TRAINER, argv + MIN(argc, 1));
}
