/* Threads, and the monitor (a lock with one condition) that they meet at. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/base/error.h"

/* A zeroed thread has not started, and joining it does nothing. */
struct thread {
    pthread_t handle;
    void (*run)(void *context);
    void *context;
    bool started;
};

/* `name`, of at most 15 bytes, shows in top and perf. *thread must not move until it is joined. */
bool thread_start(struct thread *thread, const char *name, void (*run)(void *context),
                  void *context, struct error *error);
void thread_join(struct thread *thread);

/* How many cores this thread may run on. */
size_t thread_usable_cores(void);

struct monitor {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

#define MONITOR_INIT ((struct monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

void monitor_enter(struct monitor *monitor);
void monitor_leave(struct monitor *monitor);

/* Wakes every waiter, and leaves. */
void monitor_notify_and_leave(struct monitor *monitor);

/* These release the monitor while they wait, and may return early. */
void monitor_wait(struct monitor *monitor);
void monitor_wait_for(struct monitor *monitor, uint64_t timeout_ms);

/* The same, on a further condition, for threads that should not wake at every change. */
#define WAIT_FOREVER UINT64_MAX
void monitor_wait_on(struct monitor *monitor, pthread_cond_t *condition, uint64_t timeout_ms);

/* Has this thread, and those that it starts, wait their turn when woken instead of taking the core
 * from another. Otherwise a receiver interrupts its sender for every 64 KiB. A scheduling policy
 * that the user chose is left alone. */
void thread_prefer_throughput(void);

/* Lowers this thread's priority for good, so that it mostly takes the time that others leave. */
void thread_yield_to_others(void);
