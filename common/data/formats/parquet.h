/* A Parquet file's rows as records. One thread at a time may use a reader. */
#pragma once

#include "common/data/formats/dialect.h"
#include "common/data/io/files.h"

/* Adds a file's columns to a schema that has its format, and sets *has_rows. With `dense_floats`,
 * those of floats start as numbers. Errors do not name the file. */
bool parquet_discover(const struct data_files *files, size_t file, bool dense_floats,
                      struct feature_schema *features, bool *has_rows, struct error *error);

/* What it points at outlives the reader. */
struct parquet_request {
    const struct data_files *files;
    size_t file;
    const struct text_range *range; /* the same share of the rows is read; NULL for all */
    const struct feature_schema *features;
    enum purpose purpose;
    bool prepares; /* rows as prepared_row.h does, where it can; the others are packed */
};

struct parquet_reader;

/* Learns the dialect, if that is zeroed. Errors name the file. */
struct parquet_reader *parquet_reader_create(const struct parquet_request *request,
                                             struct dialect *dialect, struct error *error);
void parquet_reader_destroy(struct parquet_reader *reader);

/* Before the first row: passes over the file's first `rows`, and the row groups that they fill. */
void parquet_reader_skip_to(struct parquet_reader *reader, uint64_t rows);

/* *record is valid until the next call, and has no bytes at the end. *row counts from 1. */
bool parquet_reader_next(struct parquet_reader *reader, struct span *record, uint64_t *row,
                         struct error *error);

/* The share of its rows that it has given. */
double parquet_reader_progress(const struct parquet_reader *reader);
