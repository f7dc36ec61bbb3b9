#include "common/base/thread.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static void *thread_main(void *argument)
{
    struct thread *thread = argument;
    thread->run(thread->context);
    return NULL;
}

bool thread_start(struct thread *thread, const char *name, void (*run)(void *context),
                  void *context, struct error *error)
{
    *thread = (struct thread){.run = run, .context = context};
    int failure = pthread_create(&thread->handle, NULL, thread_main, thread);
    if (failure) {
        return FAIL(error, STATUS_FAILED, "cannot start a %s thread: %s", name, strerror(failure));
    }
    pthread_setname_np(thread->handle, name);
    thread->started = true;
    return true;
}

void thread_join(struct thread *thread)
{
    if (thread->started) {
        pthread_join(thread->handle, NULL);
        thread->started = false;
    }
}

size_t thread_usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

void monitor_enter(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->mutex);
}

void monitor_leave(struct monitor *monitor)
{
    pthread_mutex_unlock(&monitor->mutex);
}

void monitor_notify_and_leave(struct monitor *monitor)
{
    pthread_cond_broadcast(&monitor->changed);
    pthread_mutex_unlock(&monitor->mutex);
}

void monitor_wait(struct monitor *monitor)
{
    pthread_cond_wait(&monitor->changed, &monitor->mutex);
}

void monitor_wait_for(struct monitor *monitor, uint64_t timeout_ms)
{
    monitor_wait_on(monitor, &monitor->changed, timeout_ms);
}

void monitor_wait_on(struct monitor *monitor, pthread_cond_t *condition, uint64_t timeout_ms)
{
    if (timeout_ms == WAIT_FOREVER) {
        pthread_cond_wait(condition, &monitor->mutex);
        return;
    }
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    uint64_t nanoseconds = (uint64_t)until.tv_nsec + timeout_ms * 1000000;
    until.tv_sec += (time_t)(nanoseconds / 1000000000);
    until.tv_nsec = (long)(nanoseconds % 1000000000);
    pthread_cond_timedwait(condition, &monitor->mutex, &until);
}

void thread_prefer_throughput(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER) {
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    }
}

/* On Linux the nice value is a thread's own. */
void thread_yield_to_others(void)
{
    enum {
        NICENESS = 8
    };
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
}
