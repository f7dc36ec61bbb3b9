/* Bookmarks let a trainer seek to a slice's place in the data, instead of reading up to it.
 *
 * A bookmark says where in the files one of a slice's shuffle windows begins. That follows from the
 * files and the options alone, so it is true whoever made it and whatever has been trained. The
 * data offsets alone decide what is trained next; without a bookmark, it only takes longer to find.
 * No I/O and no locks. */
#pragma once

#include "common/base/array.h"
#include "common/base/text.h"
#include "common/checkpoint/position.h"

/* Between two lines of a file's text, or of a range's. In Parquet only `lines` is set. */
struct text_place {
    uint64_t bytes;
    uint64_t lines;      /* or rows */
    uint64_t hash;       /* of the whole blocks before the last of those bytes; see file_list.h */
    uint64_t terminator; /* of lines */
};

/* Just after an example, in an epoch's order of files. */
struct scan_place {
    uint64_t examples;
    uint64_t part; /* how many files, or ranges of files, come before that example's */
    uint64_t part_examples;
    struct text_place text;
};

/* Checkpoints and the wire have its numbers in this order. */
struct bookmark {
    uint64_t slice;
    uint64_t epoch;
    uint64_t round;  /* the first that takes nothing from an earlier window */
    uint64_t window; /* from 0, which needs no bookmark */
    uint64_t plan;   /* a hash of what decides the slice's windows */
    uint64_t dealt;  /* with --split example, the examples that all slices have had */
    struct scan_place place;
};

enum {
    BOOKMARK_NUMBERS = sizeof(struct bookmark) / sizeof(uint64_t),
    BOOKMARKS_KEPT = 64 /* for each slice */
};

struct bookmarks {
    struct bookmark *items;
    size_t count;
    size_t capacity;
};

/* Appends a line of numbers between tabs. */
bool bookmark_format(const struct bookmark *bookmark, struct chars *text, struct error *error);
bool bookmark_parse(struct bookmark *bookmark, struct span line, struct error *error);

/* The bookmarks of a job's slices. Trainers read ahead of the weights, and a checkpoint is finished
 * after its cut, so the newest is often too new. Older ones are kept, ever more thinly. A zeroed
 * one is empty. */
struct bookmark_history {
    struct ARRAY_OF(struct bookmark_trail) slices;
};

void bookmark_history_close(struct bookmark_history *history);

/* A slice that has gone back forgets its later bookmarks. */
bool bookmark_history_add(struct bookmark_history *history, const struct bookmark *bookmark,
                          struct error *error);

/* The last one that serves a slice which goes on from `offset`, or NULL. */
const struct bookmark *bookmark_history_find(const struct bookmark_history *history, uint64_t slice,
                                             struct data_offset offset);
