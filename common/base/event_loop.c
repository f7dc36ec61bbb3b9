#include "common/base/event_loop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/watchdog.h"

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

/* It is never closed, since a handler may be running on any thread. */
static int signal_pipe[2] = {-1, -1};

/* Not libuv's handler, because the watchdog must hear even if the loop's thread is blocked. */
static void catch_signal(int signal_number)
{
    int saved_errno = errno;
    watchdog_note_signal(signal_number);
    if (write(signal_pipe[1], &(char){(char)signal_number}, 1) < 0) {
        errno = saved_errno; /* a full pipe has signals enough */
    }
}

static void on_signals(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    const struct event_hooks *hooks = handle->loop->data;
    for (unsigned char signal_number; read(signal_pipe[0], &signal_number, 1) == 1;) {
        hooks->on_signal(hooks->context, signal_number);
    }
}

static void on_timer(uv_timer_t *handle)
{
    clock_ms(); /* shows the clock that this process is awake */
    const struct event_hooks *hooks = handle->loop->data;
    hooks->on_tick(hooks->context);
}

static void on_poke(uv_async_t *handle)
{
    const struct event_hooks *hooks = handle->loop->data;
    hooks->on_tick(hooks->context);
}

static bool ignored_by_nohup(int signal_number)
{
    struct sigaction action;
    return signal_number == SIGHUP && sigaction(SIGHUP, NULL, &action) == 0 &&
           action.sa_handler == SIG_IGN;
}

static void handle_stop_signals(void (*handler)(int signal_number))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
        if (!ignored_by_nohup(STOP_SIGNALS[i])) {
            sigaction(STOP_SIGNALS[i], &action, NULL);
        }
    }
}

bool event_loop_init(struct event_loop *loop, struct event_hooks hooks, struct error *error)
{
    *loop = (struct event_loop){.hooks = hooks};
    bool has_pipe = signal_pipe[0] >= 0 || pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) == 0;
    int failure = has_pipe ? uv_loop_init(&loop->uv) : uv_translate_sys_error(errno);
    if (failure) {
        return FAIL(error, STATUS_FAILED, "cannot start an event loop: %s", uv_strerror(failure));
    }
    loop->uv.data = &loop->hooks;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    handle_stop_signals(catch_signal);
    /* On a loop that is up, none of these can fail. */
    uv_poll_init(&loop->uv, &loop->signals, signal_pipe[0]);
    uv_poll_start(&loop->signals, UV_READABLE, on_signals);
    uv_timer_init(&loop->uv, &loop->timer);
    uv_timer_start(&loop->timer, on_timer, TICK_MS, TICK_MS);
    uv_async_init(&loop->uv, &loop->poke, on_poke);
    return true;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle)) {
        uv_close(handle, NULL);
    }
}

void event_loop_close(struct event_loop *loop)
{
    handle_stop_signals(SIG_DFL);
    uv_walk(&loop->uv, close_handle, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
}

void event_loop_run(struct event_loop *loop)
{
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

void event_loop_stop(struct event_loop *loop)
{
    uv_stop(&loop->uv);
}

void event_loop_poke(struct event_loop *loop)
{
    uv_async_send(&loop->poke);
}

struct signal_name signal_name(int signal_number)
{
    struct signal_name name;
    const char *abbreviation = sigabbrev_np(signal_number);
    if (abbreviation) {
        text_format(name.text, sizeof name.text, "SIG%s", abbreviation);
    } else {
        text_format(name.text, sizeof name.text, "signal %d", signal_number);
    }
    return name;
}

struct stop_reason stop_reason(int exit_status)
{
    struct stop_reason reason;
    text_format(reason.text, sizeof reason.text, "stopped by %s",
                signal_name(exit_status - EXIT_SIGNAL_BASE).text);
    return reason;
}

bool process_follow_parent(uint32_t parent_pid, struct error *error)
{
    if (parent_pid == 0) {
        return true;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != (pid_t)parent_pid) {
        return FAIL(error, STATUS_FAILED, "process %u (--parent-pid) is not this one's parent",
                    parent_pid);
    }
    return true;
}
