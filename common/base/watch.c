/* The list holds each thread's innermost watch, which lives on that thread's stack. Watches go
 * around system calls and buffers of tens of KiB, so one lock for all of them costs nothing. */
#include "common/base/watch.h"

#include <assert.h>
#include <pthread.h>

#include "common/base/clock.h"
#include "common/base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, watch) watches;
static _Thread_local struct watch *innermost;
static atomic_uint_fast64_t progress;
static atomic_bool abandoned;

/* Either may be NULL. */
static void replace_innermost(struct watch *watch)
{
    uint64_t now_ms = clock_ms();
    pthread_mutex_lock(&lock);
    if (innermost) {
        LIST_REMOVE(innermost, link);
    }
    if (watch) {
        watch->since_ms = now_ms;
        LIST_INSERT_HEAD(&watches, watch, link);
    }
    pthread_mutex_unlock(&lock);
    innermost = watch;
}

void watch_begin(struct watch *watch, enum watch_kind kind, const char *name)
{
    *watch = (struct watch){.kind = kind, .name = name, .outer = innermost};
    replace_innermost(watch);
}

void watch_end(struct watch *watch)
{
    assert(watch == innermost);
    replace_innermost(watch->outer);
    if (watch->kind != WATCH_LOG) {
        atomic_fetch_add_explicit(&progress, 1, memory_order_relaxed);
    }
}

void watch_note_progress(void)
{
    if (innermost) {
        replace_innermost(innermost);
    }
    atomic_fetch_add_explicit(&progress, 1, memory_order_relaxed);
}

uint64_t watch_progress(void)
{
    return atomic_load_explicit(&progress, memory_order_relaxed);
}

void watch_abandon(bool abandons)
{
    atomic_store(&abandoned, abandons);
}

bool watch_continue(struct error *error)
{
    watch_note_progress();
    if (atomic_load(&abandoned)) {
        return FAIL(error, STATUS_UNAVAILABLE, "the process is stopping");
    }
    return true;
}

struct blocked_call watch_longest(void)
{
    static const char *const WORDS[] = {
        [WATCH_READ] = "a read of",   [WATCH_WRITE] = "a write to", [WATCH_SYNC] = "a sync of",
        [WATCH_ACCESS] = "access to", [WATCH_EXIT] = "the exit of", [WATCH_LOG] = "a write to"};
    struct blocked_call call = {0};
    uint64_t now_ms = clock_ms();
    const struct watch *longest = NULL;
    const struct watch *watch;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (watch, &watches, link) {
        longest = !longest || watch->since_ms < longest->since_ms ? watch : longest;
    }
    if (longest && now_ms >= longest->since_ms + BLOCKED_NOTICE_MS) {
        call.waited_ms = now_ms - longest->since_ms;
        text_format(call.what, sizeof call.what, "%s %s", WORDS[longest->kind], longest->name);
        text_make_printable(call.what);
    }
    pthread_mutex_unlock(&lock);
    return call;
}

bool blocked_call_check(const struct blocked_call *call, uint64_t timeout_ms, struct error *error)
{
    return !*call->what || call->waited_ms < timeout_ms ||
           wait_give_up(timeout_ms, call->what, error);
}
