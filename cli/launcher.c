/* Children are told to stop when one of them fails or the launcher is signalled. They are killed if
 * they outlast that, or the end of the job, by a grace period. A last save takes as long as it
 * needs, since the children keep its deadline. If the launcher itself is killed, --parent-pid ends
 * them. */
#include "cli/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command_line.h"
#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "common/base/watchdog.h"
#include "trainer/session/setup.h"

enum {
    STOP_GRACE_MS = 6000,
    INSISTED_GRACE_MS = 1000 /* a pserver may be stuck on its disk */
};

struct child {
    pid_t pid;
    struct launcher *launcher;
    const char *program;
    size_t id;
    size_t place; /* among all the job's pservers and then its trainers */
    char name[32];
    bool running;
    bool frozen; /* by SIGSTOP */
};

struct launcher {
    const struct launch *launch;
    struct event_loop loop;
    uv_signal_t child_signal;
    int log_fd;
    int reserved_ports[SERVERS_MAX];
    size_t reserved_count;
    char endpoints[SERVERS_MAX * sizeof "127.0.0.1:65535,"];
    struct child *children;
    size_t child_count;
    size_t running;
    uint64_t restarts;
    uint64_t lost_trainers;
    int exit_status;
    bool killing;
    bool settled;        /* the exit status is */
    uint64_t kill_at_ms; /* or 0 */
    bool saving;         /* the children have been told to stop, and may save first */
};

static void signal_children(struct launcher *launcher, int signal_number)
{
    launcher->killing |= signal_number == SIGKILL;
    for (size_t i = 0; i < launcher->child_count; i++) {
        if (launcher->children[i].running) {
            kill(launcher->children[i].pid, signal_number);
        }
    }
}

/* With no signal, the children are expected to go by themselves. */
static void stop_job(struct launcher *launcher, int exit_status, int signal_number)
{
    if (!launcher->settled) {
        launcher->settled = true;
        launcher->exit_status = exit_status;
        launcher->saving = launcher->launch->saves && exit_status > EXIT_SIGNAL_BASE;
        launcher->kill_at_ms = clock_ms() + STOP_GRACE_MS;
        signal_children(launcher, signal_number);
    }
}

static void on_signal(void *context, int signal_number)
{
    struct launcher *launcher = context;
    if (launcher->settled) {
        signal_children(launcher, signal_number);
    }
    stop_job(launcher, EXIT_SIGNAL_BASE + signal_number, signal_number);
    if (watchdog_user_insists()) {
        launcher->saving = false;
        launcher->kill_at_ms = MIN(launcher->kill_at_ms, clock_ms() + INSISTED_GRACE_MS);
    }
}

static bool any_child_is_awake(const struct launcher *launcher)
{
    for (size_t i = 0; i < launcher->child_count; i++) {
        if (launcher->children[i].running && !launcher->children[i].frozen) {
            return true;
        }
    }
    return false;
}

static void on_tick(void *context)
{
    struct launcher *launcher = context;
    if (launcher->saving && launcher->kill_at_ms && any_child_is_awake(launcher)) {
        launcher->kill_at_ms = clock_ms() + STOP_GRACE_MS;
    }
    if (launcher->running == 0) {
        event_loop_stop(&launcher->loop);
    } else if (launcher->kill_at_ms && clock_ms() >= launcher->kill_at_ms) {
        launcher->kill_at_ms = 0;
        for (size_t i = 0; i < launcher->child_count; i++) {
            if (launcher->children[i].running) {
                log_warning("killing %s, which did not stop", launcher->children[i].name);
            }
        }
        signal_children(launcher, SIGKILL);
    }
}

static bool start_child(struct child *child, struct error *error);

/* If the job has other hosts too, only its coordinator can count the trainers that are left. */
static bool can_spare_trainer(const struct launcher *launcher)
{
    const struct placement *placement = &launcher->launch->placement;
    uint64_t fewest = launcher->launch->options->job.cluster.min_trainers;
    return fewest != UNSET &&
           (placement->placed || fewest + launcher->lost_trainers < placement->trainers.end);
}

static void take_crash(struct child *child, int signal_number)
{
    struct launcher *launcher = child->launcher;
    const struct launch *launch = launcher->launch;
    const struct cluster_settings *cluster = &launch->options->job.cluster;
    bool trains = strcmp(child->program, "trainer") == 0;
    bool restarts = !launcher->settled && launcher->restarts < launch->restarts;
    bool is_spare = trains && !launcher->settled && can_spare_trainer(launcher);
    log_error("%s died of %s; %s", child->name, signal_name(signal_number).text,
              restarts   ? "starting it again"
              : is_spare ? "going on without it"
                         : "stopping the job");
    if (restarts) {
        launcher->restarts++;
        struct error error;
        if (!start_child(child, &error)) {
            stop_job(launcher, log_failure(&error), SIGKILL);
        }
    } else if (is_spare) {
        launcher->lost_trainers++;
    } else if (launch->saves && !launcher->settled && (trains || cluster->mode != MODE_SYNC)) {
        /* The others may still be able to save. */
        stop_job(launcher, EXIT_RETRY, SIGTERM);
        launcher->saving = true;
    } else {
        stop_job(launcher, EXIT_RETRY, launch->saves ? SIGKILL : SIGTERM);
    }
}

/* A program of the user's may have more to do once the job is done. */
static bool own_trainer_is_running(const struct launcher *launcher)
{
    bool is_running = false;
    for (size_t i = 0; i < launcher->child_count; i++) {
        const struct child *child = &launcher->children[i];
        is_running |= child->running && strcmp(child->program, "trainer") == 0;
    }
    return is_running && launcher->launch->options->job.launch.trainer_command;
}

static void take_exit(struct child *child, int exit_status, int signal_number)
{
    struct launcher *launcher = child->launcher;
    child->running = false;
    launcher->running--;
    if (signal_number == SIGINT || signal_number == SIGTERM) {
        stop_job(launcher, EXIT_SIGNAL_BASE + signal_number, signal_number);
    } else if (signal_number) {
        if (!launcher->killing) {
            take_crash(child, signal_number);
        }
    } else if (exit_status != EXIT_DONE) {
        stop_job(launcher, exit_status, SIGTERM);
    } else if (!launcher->launch->options->job.cluster.keep_serving &&
               !own_trainer_is_running(launcher)) {
        stop_job(launcher, EXIT_DONE, 0);
    }
}

static void on_child_signal(uv_signal_t *handle, int signal_number)
{
    (void)signal_number;
    struct launcher *launcher = handle->data;
    for (size_t i = 0; i < launcher->child_count; i++) {
        struct child *child = &launcher->children[i];
        int status;
        if (!child->running ||
            waitpid(child->pid, &status, WNOHANG | WUNTRACED | WCONTINUED) != child->pid) {
            continue;
        }
        child->frozen = WIFSTOPPED(status);
        if (WIFEXITED(status)) {
            take_exit(child, WEXITSTATUS(status), 0);
        } else if (WIFSIGNALED(status)) {
            take_exit(child, EXIT_DONE, WTERMSIG(status));
        }
    }
    on_tick(launcher);
}

static bool reserve_ports(struct launcher *launcher, struct error *error)
{
    const struct placement *placement = &launcher->launch->placement;
    while (!placement->placed && launcher->reserved_count < placement->all_pservers) {
        uint16_t port;
        TRY(address_reserve_port(&launcher->reserved_ports[launcher->reserved_count], &port,
                                 error));
        text_append(launcher->endpoints, sizeof launcher->endpoints, "%s127.0.0.1:%u",
                    launcher->reserved_count++ ? "," : "", port);
    }
    return true;
}

/* Not uv_spawn(), which would undo nohup: it gives every signal its default action again. */
static bool spawn(struct launcher *launcher, struct child *child, struct command_line *line,
                  struct error *error)
{
    TRY(strings_format(&line->words, error, "--parent-pid=%d", (int)getpid()));
    TRY(command_line_finish(line, error));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, launcher->log_fd, STDERR_FILENO);
    if (launcher->launch->quiet) {
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    }
    char **words = line->words.items;
    int cause = posix_spawnp(&child->pid, words[0], &actions, NULL, words, line->variables.items);
    posix_spawn_file_actions_destroy(&actions);
    if (cause) {
        return FAIL(error, STATUS_INVALID, "cannot start %s: %s", words[0], strerror(cause));
    }
    child->running = true;
    child->frozen = false;
    launcher->running++;
    return true;
}

/* A job that runs here alone stays on loopback, which its certificates need not name. */
static bool describe_local_cluster(const struct launcher *launcher, struct strings *words,
                                   struct error *error)
{
    const struct placement *placement = &launcher->launch->placement;
    TRY(strings_format(words, error, "--endpoints=%s", launcher->endpoints));
    TRY(strings_format(words, error, "--listen="));
    TRY(strings_format(words, error, "--tls-own-name=true"));
    TRY(strings_format(words, error, "--pservers=%zu", placement->pservers.end));
    return strings_format(words, error, "--trainers=%zu", placement->trainers.end);
}

/* Call command_line_close() afterwards, also on failure. */
static bool compose(const struct child *child, struct command_line *line, struct error *error)
{
    const struct launch *launch = child->launcher->launch;
    const char *metrics = launch->options->job.reporting.metrics_listen;
    const char *id_flag = strcmp(child->program, "pserver") == 0 ? "--server-id" : "--trainer-id";
    struct strings *words = &line->words;
    TRY(command_line_init(line, child->program, launch->options, error));
    const struct placement *placement = &launch->placement;
    TRY(placement->placed
            ? strings_extend(words, placement->flags.items, placement->flags.count, error)
            : describe_local_cluster(child->launcher, words, error));
    TRY(strings_format(words, error, "%s=%zu", id_flag, child->id));
    if (metrics) {
        TRY(strings_format(words, error, "--metrics-listen=%s",
                           address_shift_port(metrics, child->place).text));
    }
    return strings_extend(words, launch->flags.items, launch->flags.count, error);
}

static bool start_child(struct child *child, struct error *error)
{
    struct command_line line;
    bool ok = compose(child, &line, error) && spawn(child->launcher, child, &line, error);
    command_line_close(&line);
    return ok;
}

/* The pservers come first. */
static struct child nth_child(struct launcher *launcher, size_t n)
{
    const struct placement *placement = &launcher->launch->placement;
    size_t pservers = placement->pservers.end - placement->pservers.begin;
    bool serves = n < pservers;
    size_t id = serves ? placement->pservers.begin + n : placement->trainers.begin + n - pservers;
    struct child child = {.launcher = launcher,
                          .program = serves ? "pserver" : "trainer",
                          .id = id,
                          .place = serves ? id : placement->all_pservers + id};
    text_format(child.name, sizeof child.name, "%s %zu", child.program, id);
    return child;
}

static bool start_children(struct launcher *launcher, struct error *error)
{
    const struct launch *launch = launcher->launch;
    struct range pservers = launch->placement.pservers;
    struct range trainers = launch->placement.trainers;
    size_t count = (pservers.end - pservers.begin) + (trainers.end - trainers.begin);
    launcher->children = allocate(count, sizeof(struct child), error);
    TRY(launcher->children);
    if (launch->log) {
        launcher->log_fd = open(launch->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    }
    if (launcher->log_fd < 0) {
        return FAIL(error, STATUS_FAILED, "cannot write %s: %s", launch->log, strerror(errno));
    }
    TRY(reserve_ports(launcher, error));
    uv_signal_init(&launcher->loop.uv, &launcher->child_signal);
    launcher->child_signal.data = launcher;
    uv_signal_start(&launcher->child_signal, on_child_signal, SIGCHLD);
    while (launcher->child_count < count) {
        struct child *child = &launcher->children[launcher->child_count];
        *child = nth_child(launcher, launcher->child_count++);
        TRY(start_child(child, error));
    }
    return true;
}

bool launch_check(const struct job *job, size_t first_trainer, size_t runs, bool *piped,
                  struct error *error)
{
    if (job->cluster.trainers > 1 && job->cluster.pservers == 0) {
        return FAIL(error, STATUS_INVALID,
                    "several trainers need pservers to meet at: add --pservers 1, or use one "
                    "trainer with --threads");
    }
    if (job->launch.trainer_command) {
        return true; /* its data and its model are its own */
    }
    struct job first = *job;
    first.cluster.trainer_id = first_trainer;
    struct setup setup;
    bool ok = setup_init(&setup, &first, assignment_first(&first.cluster), error);
    *piped = setup_pipe(&setup) != NULL;
    const char *pipe = runs > 1 && setup.test.pipe ? setup.test.pipe : setup.train.pipe;
    if (ok && pipe && job->cluster.trainers * runs > 1) {
        ok = FAIL(error, STATUS_INVALID, "%s can be read only once, and several processes need it",
                  files_display_name(pipe));
    }
    setup_close(&setup);
    return ok;
}

int launch_job(const struct launch *launch)
{
    struct launcher launcher = {.launch = launch, .log_fd = STDERR_FILENO};
    struct error error;
    if (!event_loop_init(&launcher.loop, (struct event_hooks){on_signal, on_tick, &launcher},
                         &error)) {
        return log_failure(&error);
    }
    if (!start_children(&launcher, &error)) {
        stop_job(&launcher, log_failure(&error), SIGKILL);
    }
    event_loop_run(&launcher.loop);
    event_loop_close(&launcher.loop);
    for (size_t i = 0; i < launcher.reserved_count; i++) {
        close(launcher.reserved_ports[i]);
    }
    if (launcher.log_fd > STDERR_FILENO) {
        close(launcher.log_fd);
    }
    free(launcher.children);
    return launcher.exit_status;
}

int launch_become_daemon(const struct launch *launch)
{
    struct launcher launcher = {.launch = launch};
    struct child child = nth_child(&launcher, 0);
    struct command_line line;
    struct error error;
    /* Even a --parent-pid of 0 tells the daemon that its options have been warned of. */
    uintmax_t parent = launch->options->job.launch.parent_pid;
    if (compose(&child, &line, &error) &&
        strings_format(&line.words, &error, "--parent-pid=%ju", parent) &&
        command_line_finish(&line, &error)) {
        log_flush();
        execve(line.words.items[0], line.words.items, line.variables.items);
        error_set(&error, STATUS_INVALID, "cannot start %s: %s", line.words.items[0],
                  strerror(errno));
    }
    command_line_close(&line);
    return log_failure(&error);
}
