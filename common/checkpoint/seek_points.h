/* Seek points let a trainer seek to a slice's place in the data, instead of reading up to it.
 *
 * A seek point says where in the files one of a slice's shuffle windows begins. That follows from
 * the files and the options alone, so it is true whoever made it and whatever has been trained. The
 * data offsets alone decide what is trained next; without a seek point, it only takes longer to
 * find. No I/O and no locks. */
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
struct seek_point {
    uint64_t slice;
    uint64_t epoch;
    uint64_t round;  /* the first that takes nothing from an earlier window */
    uint64_t window; /* from 0, which needs no seek point */
    uint64_t plan;   /* a hash of what decides the slice's windows */
    uint64_t dealt;  /* with --split example, the examples that all slices have had */
    struct scan_place place;
};

enum {
    SEEK_POINT_NUMBERS = sizeof(struct seek_point) / sizeof(uint64_t),
    SEEK_POINTS_KEPT = 64 /* for each slice */
};

struct seek_points {
    struct seek_point *items;
    size_t count;
    size_t capacity;
};

/* Appends a line of numbers between tabs. */
bool seek_point_format(const struct seek_point *seek_point, struct chars *text,
                       struct error *error);
bool seek_point_parse(struct seek_point *seek_point, struct span line, struct error *error);

/* The seek points of a job's slices. Trainers read ahead of the weights, and a checkpoint is
 * finished after its cut, so the newest is often too new. Older ones are kept, ever more thinly. A
 * zeroed one is empty. */
struct seek_point_history {
    struct ARRAY_OF(struct seek_point_trail) slices;
};

void seek_point_history_close(struct seek_point_history *history);

/* A slice that has gone back forgets its later seek points. */
bool seek_point_history_add(struct seek_point_history *history, const struct seek_point *seek_point,
                            struct error *error);

/* The last one that serves a slice which goes on from `offset`, or NULL. */
const struct seek_point *seek_point_history_find(const struct seek_point_history *history,
                                                 uint64_t slice, struct data_offset offset);
