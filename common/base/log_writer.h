/* Writes log lines to one stream, on a thread of its own. So a stream that nobody reads blocks no
 * thread that has a job to end, or peers to tell. Any thread may call. */
#pragma once

#include <limits.h>

#include "common/base/thread.h"

enum {
    LOG_QUEUE_BYTES = 512 << 10
};

/* It lasts as long as the process. */
struct log_writer {
    int fd;
    char name[PATH_MAX];
    struct thread thread;

    struct monitor monitor; /* guards the rest */
    pthread_cond_t has_lines;
    char *queue; /* lines, each with its NUL: one of the two buffers, while the other is written */
    size_t queue_bytes;
    uint64_t queued; /* these three count lines */
    uint64_t written;
    uint64_t dropped;
    uint64_t moved_ms; /* when the write in progress began */
    char buffers[2][LOG_QUEUE_BYTES];
};

/* *writer starts zeroed. `name` is for messages. */
bool log_writer_start(struct log_writer *writer, int fd, const char *name, struct error *error);

/* Queues the line. If the queue is full it waits, unless the stream is blocked; then the line is
 * dropped and counted. With `waits`, it also gives the line a moment to be written. */
void log_writer_add(struct log_writer *writer, const char *line, bool waits);

/* Waits until every line is written. The watchdog keeps the deadline. */
void log_writer_flush(struct log_writer *writer);

/* Writes the line on this thread, in one piece if the stream allows. Failures are ignored. */
void log_write_now(int fd, const char *line);
