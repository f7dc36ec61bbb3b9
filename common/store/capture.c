#include "common/store/capture.h"

#include <string.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/log.h"

enum {
    NOTICE_MS = 250,
    LOCK_WAIT_NS = 1000000,
};

static bool append(struct chars *buffer, struct captured head, struct captured_values values)
{
    struct error unused;
    TRY(ARRAY_RESERVE(buffer, buffer->count + captured_size(&head), &unused));
    char *to = buffer->items + buffer->count;
    memcpy(to, &head, sizeof head);
    if (values.first_bytes > 0) {
        memcpy(to + sizeof head, values.first, values.first_bytes);
    }
    if (values.second_bytes > 0) {
        memcpy(to + sizeof head + values.first_bytes, values.second, values.second_bytes);
    }
    buffer->count += captured_size(&head);
    return true;
}

static bool has_room(const struct capture *capture, size_t bytes)
{
    return capture->discards || capture->queue.count == 0 ||
           capture->queue.count + bytes <= capture->queue_bytes;
}

/* The writer's calls on the disk keep the deadline. */
static void await_room(struct capture *capture, size_t bytes)
{
    if (capture->waiters++ == 0) {
        capture->waiting_since_s = clock_seconds();
    }
    while (!has_room(capture, bytes)) {
        monitor_wait_for(&capture->monitor, NOTICE_MS);
        double waited_s = capture->waited_s + clock_seconds() - capture->waiting_since_s;
        if (!capture->has_warned && waited_s * 1000 >= NOTICE_MS) {
            capture->has_warned = true;
            log_warning("training waits for the disk: it changes weights faster than the %s can "
                        "write out their old values, of which %zu MiB may wait in memory",
                        capture->purpose, 2 * capture->queue_bytes >> 20);
        }
    }
    if (--capture->waiters == 0) {
        capture->waited_s += clock_seconds() - capture->waiting_since_s;
    }
}

void capture_add(struct capture *capture, struct chars *own, struct captured head,
                 struct captured_values values)
{
    head.bytes = (uint32_t)(values.first_bytes + values.second_bytes);
    if (own && append(own, head, values)) {
        return;
    }
    monitor_enter(&capture->monitor);
    if (!own && !has_room(capture, captured_size(&head))) {
        await_room(capture, captured_size(&head));
    }
    if (!capture->discards && !append(&capture->queue, head, values)) {
        capture->lacks_memory = capture->discards = true;
    }
    monitor_leave(&capture->monitor);
}

bool capture_is_pressing(struct capture *capture)
{
    monitor_enter(&capture->monitor);
    size_t bytes = capture->queue.count;
    bool is_pressing = bytes >= capture->queue_bytes / 4 || (capture->waiters > 0 && bytes > 0);
    monitor_leave(&capture->monitor);
    return is_pressing;
}

void capture_take(struct capture *capture, struct chars *buffer)
{
    buffer->count = 0;
    monitor_enter(&capture->monitor);
    SWAP(struct chars, *buffer, capture->queue);
    monitor_notify_and_leave(&capture->monitor);
}

void capture_discard(struct capture *capture)
{
    monitor_enter(&capture->monitor);
    capture->discards = true;
    capture->queue.count = 0;
    monitor_notify_and_leave(&capture->monitor);
}

bool capture_try_lock(pthread_mutex_t *lock)
{
    if (pthread_mutex_trylock(lock) == 0) {
        return true;
    }
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + LOCK_WAIT_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + LOCK_WAIT_NS) % 1000000000;
    return pthread_mutex_timedlock(lock, &until) == 0;
}
