#include "common/base/event_loop.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"

static void on_signal(uv_signal_t *handle, int signal_number)
{
    const struct event_hooks *hooks = handle->loop->data;
    hooks->on_signal(hooks->context, signal_number);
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

bool event_loop_init(struct event_loop *loop, struct event_hooks hooks, struct error *error)
{
    static const int SIGNALS[STOP_SIGNALS] = {SIGINT, SIGTERM, SIGHUP};
    *loop = (struct event_loop){.hooks = hooks};
    int failure = uv_loop_init(&loop->uv);
    if (failure) {
        return FAIL(error, STATUS_FAILED, "cannot start an event loop: %s", uv_strerror(failure));
    }
    loop->uv.data = &loop->hooks;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* On a loop that is up, none of these can fail. */
    for (size_t i = 0; i < STOP_SIGNALS; i++) {
        uv_signal_init(&loop->uv, &loop->signals[i]);
        if (!ignored_by_nohup(SIGNALS[i])) {
            uv_signal_start(&loop->signals[i], on_signal, SIGNALS[i]);
        }
    }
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

bool signal_insists(uint64_t *first_ms)
{
    enum {
        ECHO_MS = 500
    };
    uint64_t now_ms = clock_ms();
    *first_ms = *first_ms ? *first_ms : now_ms;
    return now_ms >= *first_ms + ECHO_MS;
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
