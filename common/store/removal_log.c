#include "common/store/removal_log.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/base/output_file.h"
#include "common/base/watch.h"

enum {
    PIECE_REMOVALS = 16384,
    PIECE_BYTES = PIECE_REMOVALS * sizeof(struct removal),
};

struct removal_log *removal_log_create(uint64_t most, struct error *error)
{
    struct removal_log *log = allocate(1, sizeof *log, error);
    if (log) {
        *log = (struct removal_log){PTHREAD_MUTEX_INITIALIZER, .fd = -1, .most = most};
    }
    return log;
}

void removal_log_destroy(struct removal_log *log)
{
    if (!log) {
        return;
    }
    if (log->fd >= 0) {
        close(log->fd);
    }
    free(log->latest.items);
    free(log);
}

static bool write_piece(struct removal_log *log)
{
    struct watch watch;
    watch_begin(&watch, WATCH_WRITE, output_temporary_folder());
    log->fd = log->fd >= 0 ? log->fd : output_open_temporary(&(struct error){0});
    bool ok = log->fd >= 0 && write(log->fd, log->latest.items, PIECE_BYTES) == PIECE_BYTES;
    watch_end(&watch);
    log->in_file += log->latest.count;
    log->latest.count = 0;
    return ok && log->in_file <= log->most;
}

void removal_log_add(struct removal_log *log, struct removal removal)
{
    struct error unused;
    pthread_mutex_lock(&log->lock);
    log->is_lost = log->is_lost || (log->latest.count == PIECE_REMOVALS && !write_piece(log)) ||
                   !ARRAY_PUSH(&log->latest, removal, &unused);
    pthread_mutex_unlock(&log->lock);
}

bool removal_log_count(struct removal_log *log, uint64_t *count)
{
    pthread_mutex_lock(&log->lock);
    *count = log->in_file + log->latest.count;
    bool is_whole = !log->is_lost;
    pthread_mutex_unlock(&log->lock);
    return is_whole;
}

bool removal_log_read_more(struct removal_log *log, struct error *error)
{
    log->latest.count = MIN(log->in_file, PIECE_REMOVALS);
    if (log->in_file == 0) {
        return true;
    }
    log->in_file -= PIECE_REMOVALS;
    struct watch watch;
    watch_begin(&watch, WATCH_READ, output_temporary_folder());
    ssize_t length = pread(log->fd, log->latest.items, PIECE_BYTES,
                           (off_t)(log->in_file * sizeof(struct removal)));
    watch_end(&watch);
    if (length != PIECE_BYTES) {
        return FAIL(error, STATUS_FAILED, "cannot read the list of removed embeddings in %s: %s",
                    output_temporary_folder(), strerror(length < 0 ? errno : EIO));
    }
    return true;
}
