/* The data files that a job started with, and what it has read of each. A place in the data means
 * something only for this list, so every trainer reads by it and every checkpoint keeps it. */
#pragma once

#include "common/base/array.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/checkpoint/seek_points.h"

/* A slice may read a range of a file instead of all of it. A job numbers its ranges from 1. */
enum {
    TEXT_RANGES_MAX = 2 * SLICES_MAX
};

/* Text is hashed in blocks, each seeded with the hash of those before. So a reader that seeks to a
 * block can go on from one number. */
enum {
    TEXT_BLOCK_BYTES = 256 << 10
};

/* The start of a file's text, as it is after any converter and decompression. */
struct text_digest {
    uint64_t bytes;
    uint64_t hash;
    bool whole; /* the text ends there */
};

/* Keeps the one that goes further in *known. False if they cannot be of one text. */
bool text_digest_merge(struct text_digest *known, struct text_digest other);

struct listed_file {
    uint64_t size;
    uint64_t samples; /* a hash of the size and of 16 samples of the file */
    struct text_digest read;
    char *path; /* as the first trainer saw it, made printable; others may have it elsewhere */
};

/* A zeroed one is absent, which is not the same as empty. */
struct file_list {
    bool begun;
    uint64_t total; /* how many files it has once all its pieces have come */
    uint64_t fingerprint;
    /* Slices may have equal shares of the bytes. False for a job that an older build began, which
     * goes on in its own order of examples. */
    bool shared_by_bytes;
    bool has_unchained_hashes; /* in the text that it is parsed from, which an older build wrote */
    struct ARRAY_OF(struct listed_file) files;
    struct ARRAY_OF(struct text_digest) ranges; /* what has been read of each, from range 1 on */
    struct seek_point_history seek_points; /* on shard 0; they are not part of the list's text */
};

static inline bool file_list_is_whole(const struct file_list *list)
{
    return list->begun && list->files.count == list->total;
}

/* `file.path` is ignored. */
bool file_list_add(struct file_list *list, struct listed_file file, struct span path,
                   struct error *error);
/* Lengthens `ranges` as far as is needed. */
struct text_digest *file_list_range(struct file_list *list, uint64_t number, struct error *error);
void file_list_cut(struct file_list *list, size_t count);
void file_list_close(struct file_list *list);

/* The text has a heading and then a line for each file, as docs/checkpoint-format.md describes.
 * This appends the lines from file *next on, until the text has `bytes`, and moves *next past them.
 * The heading comes with file 0. */
bool file_list_format(const struct file_list *list, size_t *next, size_t bytes, struct chars *text,
                      struct error *error);

/* Takes lines off *text, until it is used up or the list is whole. */
bool file_list_parse(struct file_list *list, struct span *text, struct error *error);
