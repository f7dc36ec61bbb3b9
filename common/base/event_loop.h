/* The main thread of every program: a libuv loop that handles stop signals and ticks. */
#pragma once

#include <uv.h>

#include "common/base/error.h"

enum {
    TICK_MS = 100
};

/* Both run on the thread that calls event_loop_run(). */
struct event_hooks {
    void (*on_signal)(void *context, int signal_number); /* SIGINT, SIGTERM or SIGHUP */
    void (*on_tick)(void *context);                      /* every TICK_MS, and when poked */
    void *context;
};

struct event_loop {
    uv_loop_t uv;
    uv_poll_t signals;
    uv_timer_t timer;
    uv_async_t poke;
    struct event_hooks hooks;
};

/* Signals that arrive from here on are delivered by event_loop_run(). A process has one loop at a
 * time, and *loop must not move. */
bool event_loop_init(struct event_loop *loop, struct event_hooks hooks, struct error *error);

/* Closes every handle on the loop, the caller's too. No thread may poke it any more. */
void event_loop_close(struct event_loop *loop);

/* Returns once a hook has called event_loop_stop(). */
void event_loop_run(struct event_loop *loop);
void event_loop_stop(struct event_loop *loop);

/* Asks for a tick now. Any thread may call it. */
void event_loop_poke(struct event_loop *loop);

/* "SIGTERM", for a message. */
struct signal_name {
    char text[24];
};
struct signal_name signal_name(int signal_number);

/* "stopped by SIGTERM", for the exit status that stands for that. */
struct stop_reason {
    char text[48];
};
struct stop_reason stop_reason(int exit_status);

/* Makes the kernel kill this process when its parent, `parent_pid`, dies. 0 does nothing. */
bool process_follow_parent(uint32_t parent_pid, struct error *error);
