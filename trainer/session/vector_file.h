/* The file that a model file's table starts `from`: raw ids and vectors, as CSV, TSV or Parquet. */
#pragma once

#include "common/data/features/input.h"
#include "common/data/io/lines.h"
#include "trainer/session/parquet_vectors.h"

/* Set the first three fields, and zero the rest. */
struct vector_file {
    const struct input *input; /* one of the table's, which tells how an id becomes a key */
    size_t width;
    const char *path;

    struct parquet_vectors *parquet; /* NULL for text */
    uint64_t rows;                   /* that it has given */
    struct lines lines;
    struct punctuation punctuation; /* with no separator until the first line has shown it */
    struct cells cells;             /* of the latest line */
    struct cells items;
    struct chars spelling;
};

/* Call vector_file_close() afterwards, also on failure. */
bool vector_file_open(struct vector_file *file, const struct deadline *deadline,
                      struct error *error);
void vector_file_close(struct vector_file *file);

/* Appends the keys and vectors of the next `most` lines, or of as many as are left. Errors name the
 * file and the line. */
bool vector_file_read(struct vector_file *file, size_t most, struct keys *keys,
                      struct floats *values, struct error *error);
