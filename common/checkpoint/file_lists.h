/* All of a job's lists of files, as shard 0 holds them for the trainers and adds them to each
 * checkpoint. Any thread may call, and none waits for a disk that another is using. */
#pragma once

#include <pthread.h>

#include "common/checkpoint/file_list.h"

#define FILE_LISTS_FILE "files.tsv"

enum {
    LIST_OF_DEV,
    LIST_OF_TRAIN, /* with --split none, plus the trainer's id */
};

enum {
    FILE_LIST_PIECE_BYTES = 512 << 10,
    DIGEST_NUMBERS = 4,     /* on the wire: the file's place in its list, bytes, hash, whole */
    DIGEST_RANGE_SHIFT = 32 /* the number of any range is this far up in the first */
};

struct file_lists {
    pthread_mutex_t lock;
    struct ARRAY_OF(struct file_list) lists;
    uint64_t bytes; /* of text that has been put */
};

#define FILE_LISTS_INIT ((struct file_lists){.lock = PTHREAD_MUTEX_INITIALIZER})
void file_lists_close(struct file_lists *lists);

/* Takes a piece of a list's text, which starts at file `first`. One at 0 replaces the list, and one
 * that comes again replaces itself. */
bool file_lists_put(struct file_lists *lists, size_t number, size_t first, struct span text,
                    struct error *error);

/* Sets *text, for free(), to the piece from file `first` on; NULL unless the list is whole. */
bool file_lists_get(struct file_lists *lists, size_t number, size_t first, char **text,
                    struct error *error);

/* Takes what a trainer has read, and fails if another has read something else in the same file. */
bool file_lists_add_digests(struct file_lists *lists, size_t number, uint64_t fingerprint,
                            const uint64_t *digests, size_t count, struct error *error);

/* These two take SEEK_POINT_NUMBERS numbers for each seek point. The second sets *text, for free(),
 * to a line for each slice, epoch and round among them that a seek point serves. */
bool file_lists_add_seek_points(struct file_lists *lists, size_t number, uint64_t fingerprint,
                                const uint64_t *numbers, size_t count, struct error *error);
bool file_lists_find_seek_points(struct file_lists *lists, size_t number, const uint64_t *numbers,
                                 size_t count, char **text, struct error *error);

/* `folder` is that of one checkpoint, which gets the seek points that serve its manifest's offsets.
 * One from release 0.1.0 or libsounder has no lists. */
bool file_lists_save(struct file_lists *lists, const char *folder, const char *manifest_text,
                     struct error *error);
bool file_lists_load(struct file_lists *lists, const char *folder, struct error *error);
