#include "common/base/log_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/watch.h"

enum {
    /* A caller waits this long for its line, so that a healthy stream has it before whatever the
     * caller does next: print a result, start a program, crash. */
    PATIENCE_MS = 500
};

void log_write_now(int fd, const char *line)
{
    for (size_t length = strlen(line); length > 0;) {
        ssize_t count = write(fd, line, length);
        if (count > 0) {
            line += count;
            length -= (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            return;
        }
    }
}

/* The caller is in the monitor, which this leaves while it writes. */
static void write_watched(struct log_writer *writer, const char *line)
{
    writer->moved_ms = clock_ms();
    monitor_leave(&writer->monitor);
    struct watch watch;
    watch_begin(&watch, WATCH_LOG, writer->name);
    log_write_now(writer->fd, line);
    watch_end(&watch);
    monitor_enter(&writer->monitor);
}

/* Lines are dropped only while the queue is full, so the gap is at its end. */
static void write_queue(struct log_writer *writer)
{
    const char *line = writer->queue;
    const char *end = line + writer->queue_bytes;
    uint64_t dropped = writer->dropped;
    writer->queue = writer->buffers[writer->queue == writer->buffers[0]];
    writer->queue_bytes = 0;
    writer->dropped = 0;
    while (line < end) {
        write_watched(writer, line);
        line += strlen(line) + 1;
        if (line == end && dropped > 0) {
            char notice[96];
            text_format(notice, sizeof notice,
                        "warning: %" PRIu64 " line%s dropped here, while this log was blocked\n",
                        dropped, text_plural(dropped));
            write_watched(writer, notice);
        }
        writer->written++;
        pthread_cond_broadcast(&writer->monitor.changed);
    }
}

static void keep_writing(void *context)
{
    struct log_writer *writer = context;
    monitor_enter(&writer->monitor);
    for (;;) {
        while (writer->queue_bytes == 0) {
            monitor_wait_on(&writer->monitor, &writer->has_lines, WAIT_FOREVER);
        }
        write_queue(writer);
    }
}

bool log_writer_start(struct log_writer *writer, int fd, const char *name, struct error *error)
{
    writer->fd = fd;
    text_format(writer->name, sizeof writer->name, "%s", name);
    writer->monitor = MONITOR_INIT;
    pthread_cond_init(&writer->has_lines, NULL);
    writer->queue = writer->buffers[0];
    return thread_start(&writer->thread, "log", keep_writing, writer, error);
}

static bool is_blocked(const struct log_writer *writer)
{
    return clock_ms() >= writer->moved_ms + BLOCKED_NOTICE_MS;
}

static bool has_room(const struct log_writer *writer, size_t bytes)
{
    return writer->dropped == 0 && writer->queue_bytes + bytes <= LOG_QUEUE_BYTES;
}

static void await_line(struct log_writer *writer, uint64_t number)
{
    uint64_t until_ms = clock_ms() + PATIENCE_MS;
    while (writer->written < number && !is_blocked(writer) && clock_ms() < until_ms) {
        monitor_wait_for(&writer->monitor, WAIT_CHECK_MS);
    }
}

void log_writer_add(struct log_writer *writer, const char *line, bool waits)
{
    size_t bytes = strlen(line) + 1;
    monitor_enter(&writer->monitor);
    if (writer->written == writer->queued) {
        writer->moved_ms = clock_ms();
    }
    while (!has_room(writer, bytes) && !is_blocked(writer)) {
        monitor_wait_for(&writer->monitor, WAIT_CHECK_MS);
    }
    if (has_room(writer, bytes)) {
        memcpy(writer->queue + writer->queue_bytes, line, bytes);
        writer->queue_bytes += bytes;
        writer->queued++;
        pthread_cond_signal(&writer->has_lines);
        await_line(writer, waits ? writer->queued : 0);
    } else {
        writer->dropped++;
    }
    monitor_leave(&writer->monitor);
}

void log_writer_flush(struct log_writer *writer)
{
    monitor_enter(&writer->monitor);
    while (writer->written < writer->queued) {
        monitor_wait(&writer->monitor);
    }
    monitor_leave(&writer->monitor);
}
