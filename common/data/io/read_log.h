/* What a job has read of each of its files. Whoever reads a file again, in another epoch or after a
 * restart, must find the same text: sizes and samples say nothing of what a converter writes, nor
 * of a small edit. The slices' seek points are passed on with that. Any thread may call, with a
 * text_check of its own. */
#pragma once

#include "common/checkpoint/file_list.h"

struct read_log;

struct read_entry {
    uint32_t file;  /* its place in the list */
    uint32_t range; /* the range's number, or 0 if the text is the whole file's */
    struct text_digest digest;
    bool is_news;
};

struct read_news {
    const struct read_entry *entries; /* those at `count` places are new */
    const uint32_t *places;
    size_t count;
    const struct seek_points *seek_points; /* at most one for each slice */
};

/* Passes news on to the rest of the job. */
struct read_publisher {
    bool (*publish)(void *context, struct read_news news, struct error *error);
    void *context;
    uint64_t interval_ms;
};

/* It starts with what the list says has been read. */
struct read_log *read_log_create(const struct file_list *list, struct read_publisher publisher,
                                 struct error *error);
void read_log_destroy(struct read_log *log);

/* Publishes any news, if it is `urgent` or the interval has passed. `log` may be NULL. */
bool read_log_publish(struct read_log *log, bool urgent, struct error *error);

/* Replaces any unpublished one of its slice. The slice has gone through `bytes` of examples since
 * its last, and enough of those make the news urgent. */
bool read_log_add_seek_point(struct read_log *log, const struct seek_point *seek_point,
                             uint64_t bytes, struct error *error);

enum {
    TEXT_SEEDS_KEPT = 8
};

/* One pass through a file. A zeroed one checks nothing, and can be opened again and again. */
struct text_check {
    struct read_log *log;
    uint32_t entry;
    struct text_digest expected;
    uint64_t bytes;
    uint64_t hash;                   /* of those */
    uint64_t seeds[TEXT_SEEDS_KEPT]; /* of the latest blocks, by their numbers modulo this */
    void *hasher;
};

/* `log` may be NULL. `range` is as in struct read_entry. */
bool text_check_open(struct text_check *check, struct read_log *log, uint32_t file, uint32_t range,
                     struct error *error);
void text_check_close(struct text_check *check);

/* The hash of the blocks before the one with this byte, which is among the latest. */
uint64_t text_check_seed(const struct text_check *check, uint64_t byte);

/* For a reader that passes over the first `blocks`, which had this hash. */
void text_check_skip(struct text_check *check, uint64_t blocks, uint64_t hash);

/* Sets the error for text that differs from an earlier pass's, and returns false. */
bool text_check_fail(struct error *error);

/* Takes the next of the file's text, which is empty at its end. */
bool text_check_add(struct text_check *check, struct span text, struct error *error);
