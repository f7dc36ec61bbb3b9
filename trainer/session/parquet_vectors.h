/* A Parquet file of ids and vectors, as the cells that a line of text would have. Errors do not
 * name the file. */
#pragma once

#include "common/data/formats/cell.h"

struct parquet_vectors;

/* Whether it is a regular file that starts as Parquet does. */
bool parquet_vectors_suit(const char *path);

/* The ids are in the columns with `id_names`, or else in the first that can hold ids. The other
 * columns hold the values. `path` outlives the result. */
struct parquet_vectors *parquet_vectors_open(const char *path, const struct strings *id_names,
                                             struct error *error);
void parquet_vectors_close(struct parquet_vectors *vectors);

/* Sets *cells to the next row's ids and then its values, or to none at the end. They are valid
 * until the next call. */
bool parquet_vectors_next(struct parquet_vectors *vectors, struct cells *cells,
                          struct error *error);
