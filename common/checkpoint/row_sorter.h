/* Writes one table's ids and rows to a file in the order of the ids, in little memory and with no
 * other file. The ids are cut into buckets, each a range that is small enough to sort in memory.
 *
 *   1. row_sorter_plan() chooses the ranges from a sample of the ids.
 *   2. row_sorter_count() sees every id, which fixes where each bucket lies in the file.
 *   3. row_sorter_add() appends every row to its bucket there, through a buffer.
 *   4. row_sorter_finish() reads each bucket back, sorts it, and writes it over itself.
 *
 * So each byte is written twice at most, and always in long runs. */
#pragma once

#include "common/base/array.h"
#include "common/base/draft_file.h"

struct ids ARRAY_OF(int64_t);

struct row_bucket {
    uint64_t rows;    /* as counted */
    uint64_t first;   /* its first row's number in the table */
    uint64_t written; /* rows */
    struct ids ids;   /* these two are yet to be written */
    struct floats values;
};

/* Set `width`, and zero the rest. */
struct row_sorter {
    size_t width;
    uint64_t rows;     /* as counted */
    struct ids bounds; /* the largest id of each bucket but the last */
    struct ARRAY_OF(struct row_bucket) buckets;
    const struct draft_file *file;
    uint64_t ids_at; /* offsets in the file */
    uint64_t rows_at;
};

/* The size of bucket that needs the least memory for so many bytes of tables. */
uint64_t row_sorter_bucket_bytes(uint64_t total_bytes);

/* The sample has one in `thinning` of the ids, at random. It is sorted here. */
bool row_sorter_plan(struct row_sorter *sorter, struct ids *sample, size_t thinning,
                     uint64_t bucket_bytes, struct error *error);
void row_sorter_count(struct row_sorter *sorter, int64_t id);

/* Call it between counting and adding. */
void row_sorter_place(struct row_sorter *sorter, const struct draft_file *file, uint64_t ids_at,
                      uint64_t rows_at);
bool row_sorter_add(struct row_sorter *sorter, int64_t id, const float *row, struct error *error);
bool row_sorter_finish(struct row_sorter *sorter, struct error *error);
void row_sorter_close(struct row_sorter *sorter);
