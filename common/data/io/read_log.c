#include "common/data/io/read_log.h"

#include <pthread.h>

#include "common/base/clock.h"
#include "common/base/hash.h"

enum {
    UNPUBLISHED_BYTES_MAX = 4 << 20
};

struct read_log {
    struct read_publisher publisher;
    pthread_mutex_t lock; /* guards the rest, and the publisher's calls */
    size_t file_count;
    struct read_entry *entries; /* for each file, and then for each range */
    uint32_t *news;             /* places among those */
    size_t news_count;
    struct seek_points seek_points; /* that are news */
    uint64_t unpublished_bytes;
    uint64_t due_ms;
};

struct read_log *read_log_create(const struct file_list *list, struct read_publisher publisher,
                                 struct error *error)
{
    struct read_log *log = allocate(1, sizeof *log, error);
    if (!log) {
        return NULL;
    }
    size_t files = list->files.count;
    size_t count = files + TEXT_RANGES_MAX;
    *log = (struct read_log){.publisher = publisher,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .file_count = files,
                             .entries = allocate(count, sizeof(struct read_entry), error),
                             .news = allocate(count, sizeof(uint32_t), error)};
    if (!log->entries || !log->news) {
        read_log_destroy(log);
        return NULL;
    }
    for (size_t file = 0; file < files; file++) {
        log->entries[file].digest = list->files.items[file].read;
    }
    for (size_t i = 0; i < list->ranges.count; i++) {
        log->entries[files + i].digest = list->ranges.items[i];
    }
    return log;
}

void read_log_destroy(struct read_log *log)
{
    if (log) {
        free(log->entries);
        free(log->news);
        free(log->seek_points.items);
        free(log);
    }
}

bool read_log_publish(struct read_log *log, bool urgent, struct error *error)
{
    if (!log) {
        return true;
    }
    bool ok = true;
    pthread_mutex_lock(&log->lock);
    urgent |= log->unpublished_bytes >= UNPUBLISHED_BYTES_MAX;
    if (log->news_count + log->seek_points.count > 0 && (urgent || clock_ms() >= log->due_ms)) {
        struct read_news news = {log->entries, log->news, log->news_count, &log->seek_points};
        ok = log->publisher.publish(log->publisher.context, news, error);
        log->seek_points.count = 0;
        log->unpublished_bytes = 0;
        while (log->news_count > 0) {
            log->entries[log->news[--log->news_count]].is_news = false;
        }
        log->due_ms = clock_ms() + log->publisher.interval_ms;
    }
    pthread_mutex_unlock(&log->lock);
    return ok;
}

bool read_log_add_seek_point(struct read_log *log, const struct seek_point *seek_point,
                             uint64_t bytes, struct error *error)
{
    pthread_mutex_lock(&log->lock);
    struct seek_points *news = &log->seek_points;
    size_t place = 0;
    while (place < news->count && news->items[place].slice != seek_point->slice) {
        place++;
    }
    bool ok = place < news->count || ARRAY_RESIZE(news, place + 1, error);
    if (ok) {
        news->items[place] = *seek_point;
        log->unpublished_bytes += bytes;
    }
    pthread_mutex_unlock(&log->lock);
    return ok;
}

/* False if the digest contradicts the log. */
static bool record(struct read_log *log, uint32_t entry, struct text_digest digest)
{
    pthread_mutex_lock(&log->lock);
    struct text_digest *known = &log->entries[entry].digest;
    bool is_news = digest.bytes > known->bytes || (digest.whole && !known->whole);
    bool agrees = text_digest_merge(known, digest);
    if (agrees && is_news && !log->entries[entry].is_news) {
        log->entries[entry].is_news = true;
        log->news[log->news_count++] = entry;
    }
    pthread_mutex_unlock(&log->lock);
    return agrees;
}

bool text_check_open(struct text_check *check, struct read_log *log, uint32_t file, uint32_t range,
                     struct error *error)
{
    *check = (struct text_check){.hasher = check->hasher};
    if (!log) {
        return true;
    }
    check->hasher = check->hasher ? check->hasher : XXH3_createState();
    if (!check->hasher) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    check->log = log;
    check->entry = range ? (uint32_t)log->file_count + range - 1 : file;
    pthread_mutex_lock(&log->lock);
    struct read_entry *entry = &log->entries[check->entry];
    entry->file = file;
    entry->range = range;
    check->expected = entry->digest;
    pthread_mutex_unlock(&log->lock);
    return true;
}

void text_check_close(struct text_check *check)
{
    XXH3_freeState(check->hasher);
}

uint64_t text_check_seed(const struct text_check *check, uint64_t byte)
{
    return check->seeds[byte / TEXT_BLOCK_BYTES % TEXT_SEEDS_KEPT];
}

void text_check_skip(struct text_check *check, uint64_t blocks, uint64_t hash)
{
    check->bytes = blocks * TEXT_BLOCK_BYTES;
    check->hash = hash;
}

bool text_check_fail(struct error *error)
{
    return FAIL(error, STATUS_REFUSED,
                "its text is not what the job read there before; the file must stay as it "
                "was, and a --pipe-command must write the same text each time");
}

static struct text_digest hash_more(struct text_check *check, const char *bytes, size_t length)
{
    while (length > 0) {
        size_t used = check->bytes % TEXT_BLOCK_BYTES;
        if (used == 0) {
            check->seeds[check->bytes / TEXT_BLOCK_BYTES % TEXT_SEEDS_KEPT] = check->hash;
            XXH3_64bits_reset_withSeed(check->hasher, check->hash);
        }
        size_t count = MIN(length, TEXT_BLOCK_BYTES - used);
        XXH3_64bits_update(check->hasher, bytes, count);
        check->hash = XXH3_64bits_digest(check->hasher);
        check->bytes += count;
        bytes += count;
        length -= count;
    }
    return (struct text_digest){.bytes = check->bytes, .hash = check->hash};
}

bool text_check_add(struct text_check *check, struct span text, struct error *error)
{
    if (!check->log) {
        return true;
    }
    /* The earlier pass need not have stopped where one of this one's reads does. */
    uint64_t to_go = check->expected.bytes - MIN(check->expected.bytes, check->bytes);
    size_t before = to_go <= text.length ? to_go : 0;
    bool agrees = before == 0 || hash_more(check, text.bytes, before).hash == check->expected.hash;
    struct text_digest digest = hash_more(check, text.bytes + before, text.length - before);
    digest.whole = text.length == 0;
    if (!agrees || !record(check->log, check->entry, digest)) {
        return text_check_fail(error);
    }
    return true;
}
