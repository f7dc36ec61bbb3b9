/* A Parquet file as batches of Arrow arrays, through the plug-in. One thread at a time may call.
 * Errors do not name the file. */
#pragma once

#include <string.h>

#include "common/base/array.h"
#include "common/data/io/arrow_abi.h"

struct parquet_file;

/* The file is taken to end at `size`. `path` outlives it. */
struct parquet_file *parquet_file_open(const char *path, uint64_t size, struct error *error);
void parquet_file_close(struct parquet_file *file);

/* Its children are the columns. */
const struct ArrowSchema *parquet_file_schema(const struct parquet_file *file);

/* Whether it is the name that pandas gives to a frame's nameless index. */
static inline bool parquet_is_pandas_index(const char *name)
{
    return strncmp(name, "__index_level_", strlen("__index_level_")) == 0;
}

uint64_t parquet_file_rows(const struct parquet_file *file);

/* The nearest start or end of a row group, if that is within `slack` rows; or else `row`. */
uint64_t parquet_file_snap(const struct parquet_file *file, uint64_t row, uint64_t slack);

/* Chooses the rows to read, and the columns. `wanted` lasts as long as the reading. */
void parquet_file_select(struct parquet_file *file, uint64_t first_row, uint64_t end_row,
                         const bool *wanted);

struct parquet_batch {
    struct ArrowArray *const *columns; /* those that are wanted, in order */
    int64_t first;                     /* the chosen rows, as places in them */
    int64_t end;
    uint64_t earlier_rows; /* in the file, before place 0 */
};

/* *batch is valid until the next call, and has no rows at the end. If a dictionary has the
 * buffers that it had in the batch before, it is the same. */
bool parquet_file_next(struct parquet_file *file, struct parquet_batch *batch, struct error *error);
