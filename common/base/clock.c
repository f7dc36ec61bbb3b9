#include "common/base/clock.h"

#include <pthread.h>
#include <time.h>

#include "common/base/array.h"
#include "common/base/log.h"

enum {
    FIRST_NOTICE_MS = 1000,
    NOTICE_GAP_MAX_MS = 30000,
    SUSPENDED_AFTER_MS = 5 * WAIT_CHECK_MS,
    /* A member whose progress has stopped can name the file, so it is left to give up first. */
    PROGRESS_SLACK_MS = 1000
};

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

uint64_t clock_ms(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t last_ms;
    static uint64_t awake_ms;
    pthread_mutex_lock(&lock);
    uint64_t now_ms = (uint64_t)(clock_seconds() * 1000);
    awake_ms += MIN(now_ms - last_ms, SUSPENDED_AFTER_MS);
    last_ms = now_ms;
    now_ms = awake_ms;
    pthread_mutex_unlock(&lock);
    return now_ms;
}

struct wait wait_begin(const struct deadline *deadline)
{
    uint64_t now_ms = clock_ms();
    return (struct wait){deadline, now_ms, now_ms + FIRST_NOTICE_MS, deadline->server_progress_ms};
}

struct wait wait_begin_for_trainers(const struct deadline *deadline)
{
    struct wait wait = wait_begin(deadline);
    wait.progress_ms = deadline->job_progress_ms;
    return wait;
}

bool wait_notice_due(struct wait *wait)
{
    uint64_t now_ms = clock_ms();
    if (now_ms < wait->next_notice_ms) {
        return false;
    }
    wait->next_notice_ms =
        now_ms + MIN(2 * (now_ms - wait->start_ms + FIRST_NOTICE_MS), NOTICE_GAP_MAX_MS);
    return true;
}

bool wait_continue(struct wait *wait, const char *whom, struct error *error)
{
    TRY(deadline_check_abandoned(wait->deadline, error));
    uint64_t timeout_ms = wait->deadline->timeout_ms;
    uint64_t progress_ms = wait->progress_ms ? atomic_load(wait->progress_ms) : 0;
    uint64_t since_ms =
        progress_ms > wait->start_ms ? progress_ms + PROGRESS_SLACK_MS : wait->start_ms;
    uint64_t now_ms = clock_ms();
    if (now_ms >= since_ms && now_ms - since_ms >= timeout_ms) {
        return wait_give_up(timeout_ms, whom, error);
    }
    if (!wait_notice_due(wait)) {
        return true;
    }
    if (now_ms < since_ms) {
        log_info("waiting for %s (slow, but making progress)", whom);
    } else {
        log_info("waiting for %s (%.0f of %g s)", whom, (double)(now_ms - since_ms) / 1000,
                 (double)timeout_ms / 1000);
    }
    return true;
}

bool wait_give_up(uint64_t timeout_ms, const char *whom, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "gave up after %g s (--peer-timeout) waiting for %s",
                (double)timeout_ms / 1000, whom);
}

bool deadline_check_abandoned(const struct deadline *deadline, struct error *error)
{
    if (deadline->abandoned && atomic_load(deadline->abandoned)) {
        return FAIL(error, STATUS_FAILED, "the job has ended");
    }
    return true;
}
