/* A range of a plain text file: the lines that start within it. Ranges that tile a file share out
 * its lines, and none needs the text before it, except to number a line for a message. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "common/base/text.h"

struct text_range {
    uint64_t begin; /* in bytes; text_range_align() moves both to the starts of lines */
    uint64_t end;
    uint64_t slack;                  /* in Parquet, how far an end may move to a row group's */
    uint32_t number;                 /* among the job's ranges, from 1 */
    char terminator;                 /* '\0' until it is aligned */
    atomic_uint_fast64_t first_line; /* 0 until a message has needed it */
};

/* The file is taken to end at `size`. Errors do not name it. */
bool text_range_align(struct text_range *range, const char *path, uint64_t size, char terminator,
                      struct error *error);

/* Counts the lines before an aligned range, within the file's first `bytes`. */
bool text_range_count_before(const struct text_range *range, const char *path, uint64_t bytes,
                             uint64_t *lines, struct error *error);

/* Such as "train.tsv:1812", for a line that is numbered from the start of `range`, or of the file
 * if that is NULL. Any thread may call it. */
struct line_name {
    char text[PATH_MAX + 64];
};
struct line_name line_name(const char *path, struct text_range *range, uint64_t line);
