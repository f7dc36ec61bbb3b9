/* The thread takes no lock that is held during I/O, and logs through log_writer.c, which does not
 * wait long for a stream that is blocked. So nothing that it watches can stop it.
 *
 * It leaves by _exit(), since the clean-up is what cannot be done. That is as safe as a crash,
 * which every file that a job writes must survive anyway. */
#include "common/base/watchdog.h"

#include <poll.h>
#include <unistd.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/shortage.h"
#include "common/base/thread.h"
#include "common/base/watch.h"

enum {
    RUNNING = -1,
    ECHO_MS = 500,           /* a signal this soon after the first is the same request */
    INSISTED_MS = 2000,      /* after the second signal */
    TELLING_PEERS_MS = 5000, /* pserver 0 lingers for 3 s, until every member has heard */
    WIND_UP_MS = 10000,
};

static atomic_uint_fast64_t first_signal_ms;
static atomic_int stop_status;
static atomic_int insisted_status;
static atomic_int final_status = RUNNING;

/* Its own thread alone uses this. The times are 0 until there is something to time. */
struct watchdog {
    struct thread thread;
    struct deadline deadline;
    uint64_t grace_ms;
    struct wait notices;
    uint64_t insisted_ms;
    uint64_t wind_up_ms; /* its start, or its last progress */
    uint64_t progress;
    struct shortage_probe probe;
    uint64_t shortage_ms; /* its start, or the last progress in spite of it */
    uint64_t shortage_progress;
    bool warned_of_shortage;
};

void watchdog_note_signal(int signal_number)
{
    uint64_t now_ms = (uint64_t)(clock_seconds() * 1000); /* clock_ms() takes a lock */
    uint_fast64_t first_ms = 0;
    atomic_store(&stop_status, EXIT_SIGNAL_BASE + signal_number);
    if (!atomic_compare_exchange_strong(&first_signal_ms, &first_ms, now_ms) &&
        now_ms >= first_ms + ECHO_MS) {
        atomic_store(&insisted_status, EXIT_SIGNAL_BASE + signal_number);
    }
}

int watchdog_stop_status(void)
{
    return atomic_load(&stop_status);
}

bool watchdog_user_insists(void)
{
    return atomic_load(&insisted_status) != 0;
}

void watchdog_wind_up(int exit_status)
{
    atomic_store(&final_status, exit_status);
}

void watchdog_resume(void)
{
    atomic_store(&final_status, RUNNING);
}

static _Noreturn void leave(int exit_status, const struct blocked_call *call)
{
    log_warning("exiting without waiting for %s", *call->what ? call->what : "a busy thread");
    _exit(exit_status >= EXIT_START_OVER ? EXIT_RETRY : exit_status);
}

static void check_signals(struct watchdog *watchdog, const struct blocked_call *call)
{
    if (!watchdog_user_insists()) {
        return;
    }
    uint64_t now_ms = clock_ms();
    watchdog->insisted_ms = watchdog->insisted_ms ? watchdog->insisted_ms : now_ms;
    if (now_ms >= watchdog->insisted_ms + INSISTED_MS) {
        leave(atomic_load(&insisted_status), call);
    }
}

/* A process that was told to stop waits for no file. Any other may still have logs to write. */
static void check_wind_up(struct watchdog *watchdog, int status, const struct blocked_call *call)
{
    uint64_t timeout_ms = watchdog->deadline.timeout_ms;
    uint64_t now_ms = clock_ms();
    uint64_t progress = watch_progress();
    bool stopped =
        (status > EXIT_SIGNAL_BASE && status < EXIT_START_OVER) || timeout_ms == WAIT_FOREVER;
    bool moves = progress != watchdog->progress || *call->what;
    if (!watchdog->wind_up_ms || (moves && !stopped)) {
        watchdog->wind_up_ms = now_ms;
    }
    watchdog->progress = progress;
    uint64_t limit_ms = status >= EXIT_START_OVER ? MAX(timeout_ms, WIND_UP_MS) : WIND_UP_MS;
    if (now_ms >= watchdog->wind_up_ms + limit_ms ||
        (*call->what && (stopped || call->waited_ms >= timeout_ms))) {
        leave(status, call);
    }
}

static void check_deadline(struct watchdog *watchdog, const struct blocked_call *call)
{
    uint64_t timeout_ms = watchdog->deadline.timeout_ms;
    struct error error;
    if (!*call->what) {
        watchdog->notices = wait_begin(&watchdog->deadline);
        watchdog->notices.next_notice_ms = 0;
    } else if (timeout_ms == WAIT_FOREVER) {
        if (wait_notice_due(&watchdog->notices)) {
            log_info("waiting for %s (%.0f s)", call->what, (double)call->waited_ms / 1000);
        }
    } else if (blocked_call_check(call, timeout_ms, &error)) {
        if (wait_notice_due(&watchdog->notices)) {
            log_info("waiting for %s (%.0f of %g s)", call->what, (double)call->waited_ms / 1000,
                     (double)timeout_ms / 1000);
        }
    } else if (call->waited_ms >= timeout_ms + watchdog->grace_ms) {
        _exit(log_failure(&error));
    }
}

static void check_shortage(struct watchdog *watchdog)
{
    struct error error;
    if (shortage_check(watchdog->probe, &error)) {
        watchdog->shortage_ms = 0;
        return;
    }
    if (!watchdog->warned_of_shortage) {
        log_warning("%s", error.message);
        watchdog->warned_of_shortage = true;
    }
    uint64_t now_ms = clock_ms();
    uint64_t progress = watch_progress();
    if (!watchdog->shortage_ms || progress != watchdog->shortage_progress) {
        watchdog->shortage_ms = now_ms;
    }
    watchdog->shortage_progress = progress;
    if (now_ms - watchdog->shortage_ms >= watchdog->deadline.timeout_ms) {
        _exit(log_failure(&error));
    }
}

static void keep_watch(void *context)
{
    struct watchdog *watchdog = context;
    for (;;) {
        struct blocked_call call = watch_longest();
        int status = atomic_load(&final_status);
        check_signals(watchdog, &call);
        if (status == RUNNING) {
            watchdog->wind_up_ms = 0;
        } else {
            check_wind_up(watchdog, status, &call);
        }
        check_deadline(watchdog, &call);
        check_shortage(watchdog);
        poll(NULL, 0, WAIT_CHECK_MS);
    }
}

bool watchdog_start(uint64_t timeout_ms, bool has_peers, struct error *error)
{
    static struct watchdog watchdog;
    watchdog.deadline.timeout_ms = timeout_ms;
    watchdog.probe = shortage_probe_open();
    watchdog.grace_ms = has_peers ? TELLING_PEERS_MS : 0;
    return thread_start(&watchdog.thread, "watchdog", keep_watch, &watchdog, error);
}
