/* A table's rows in memory, for scoring. Readers take no lock, so that a writer of low priority
 * never holds one up. One thread at a time may write, and only keys that nobody is reading. */
#pragma once

#include <stdatomic.h>

#include "common/base/array.h"

enum {
    ROW_MAP_PART_BITS = 4, /* of a key, that choose its index */
    ROW_MAP_PARTS = 1 << ROW_MAP_PART_BITS,
    ROW_MAP_CHUNKS = 27,
    ROW_MAP_RUN_MAX = 64,
};

struct row_index;

struct row_map {
    size_t values;    /* of a row */
    bool is_overlay;  /* it remembers which keys have been removed */
    bool has_readers; /* so an outgrown index is kept until row_map_reclaim() */
    struct row_index *_Atomic indexes[ROW_MAP_PARTS];
    float *chunks[ROW_MAP_CHUNKS]; /* each twice the size of the one before */
    uint32_t numbered;             /* how many rows they have given out */
    struct indexes free_rows;
    struct ARRAY_OF(struct row_index *) outgrown;
};

void row_map_close(struct row_map *map);

/* What an overlay has for a key that it removes. */
extern const float ROW_REMOVED[];

/* Sets each of rows[i] that is NULL to the key's row, if it has one. There are at most
 * ROW_MAP_RUN_MAX keys. */
void row_map_find(const struct row_map *map, const uint64_t *keys, size_t count,
                  const float **rows);

/* The row's number, which is below `numbered`; or -1. */
int64_t row_map_number(const struct row_map *map, uint64_t key);
const float *row_map_row(const struct row_map *map, uint32_t number);

/* With ROW_REMOVED, it removes the key. */
bool row_map_put(struct row_map *map, uint64_t key, const float *row, struct error *error);

/* Once every reader that began before the last row_map_put() has ended. */
void row_map_reclaim(struct row_map *map);

/* A zeroed one is at the start. */
struct row_cursor {
    size_t part;
    size_t slot;
};

/* For the writer. False at the end. */
bool row_map_next(const struct row_map *map, struct row_cursor *cursor, uint64_t *key,
                  const float **row);
