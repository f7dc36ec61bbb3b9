/* The rows of Arrow record batches as records: prepared where they can be, and otherwise packed.
 * The batches come from a Parquet file, or from a program's memory. One thread at a time may call.
 */
#pragma once

#include "common/data/formats/prepared_row.h"

struct read_column {
    const struct column *column;
    size_t position; /* among the schema's children */
    struct arrow_column arrow;
    struct dictionary_keys known;
};

/* A zeroed one is closed. */
struct arrow_rows {
    const struct dialect *dialect;
    struct ARRAY_OF(struct read_column) columns; /* those that the dialect reads, in order */
    struct chars packed;
    bool prepares;
    struct prepared_rows prepared;
    size_t next_prepared;
};

/* As for a table with no header, the `given` --columns name them in order, unless the schema has
 * those names. */
bool arrow_list_names(const struct ArrowSchema *schema, const struct strings *given,
                      struct strings *names, struct error *error);

/* Fills in the rest of a dialect whose format is Parquet. `schema` is NULL if there are no rows. */
bool arrow_learn_dialect(const struct ArrowSchema *schema, struct dialect *dialect,
                         struct error *error);

/* `dialect` outlives it. Call arrow_rows_close() afterwards, also on failure. */
bool arrow_rows_init(struct arrow_rows *rows, const struct ArrowSchema *schema,
                     const struct dialect *dialect, bool prepares, struct error *error);
void arrow_rows_close(struct arrow_rows *rows);

/* Gives the row at place `at` of the arrays, of which there is one for each of rows->columns. Each
 * place up to `end` must be asked for in turn. *record is valid until the next call. */
bool arrow_rows_next(struct arrow_rows *rows, struct ArrowArray *const *arrays, int64_t at,
                     int64_t end, struct span *record, struct error *error);
