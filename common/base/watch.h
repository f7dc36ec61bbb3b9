/* What the threads of this process are blocked in. A call on a file cannot be given a deadline, so
 * the thread that makes it says so first, and another thread keeps the deadline:
 *
 *     struct watch watch;
 *     watch_begin(&watch, WATCH_READ, path);
 *     ssize_t count = read(fd, bytes, capacity);
 *     watch_end(&watch);
 *
 * Watches nest, and only a thread's innermost counts. So one around a long piece of work catches
 * the calls that have none of their own, and its time starts again whenever an inner one ends.
 * Any thread may call these functions, and none of them changes errno. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "common/base/error.h"

enum watch_kind {
    WATCH_READ,
    WATCH_WRITE,
    WATCH_SYNC,
    WATCH_ACCESS, /* opening, listing, renaming and the like */
    WATCH_EXIT,   /* of a child process */
    WATCH_LOG,    /* a write that is no progress: a job that waits goes on logging */
};

struct watch {
    enum watch_kind kind;
    const char *name;
    uint64_t since_ms;
    struct watch *outer;
    LIST_ENTRY(watch) link;
};

/* `name`, usually a path, lasts until watch_end(), which the same thread must call. */
void watch_begin(struct watch *watch, enum watch_kind kind, const char *name);
void watch_end(struct watch *watch);

/* Counts a step of long work, and starts the time of this thread's watch again, if it has one. */
void watch_note_progress(void);

/* Grows with every such step, and every watch that ends, but for WATCH_LOG. */
uint64_t watch_progress(void);

/* While this is set, long work on files fails at its next step, with STATUS_UNAVAILABLE. */
void watch_abandon(bool abandons);

/* watch_note_progress() for such work. */
bool watch_continue(struct error *error);

/* A call that has been blocked this long is worth naming. */
enum {
    BLOCKED_NOTICE_MS = 1000
};

struct blocked_call {
    uint64_t waited_ms;
    char what[ERROR_MESSAGE_BYTES / 2]; /* "a read of data.tsv" */
};

/* The call that has been blocked longest. Zeroed if none has been for BLOCKED_NOTICE_MS. */
struct blocked_call watch_longest(void);

/* Fails if the call has been blocked for the whole timeout. */
bool blocked_call_check(const struct blocked_call *call, uint64_t timeout_ms, struct error *error);
