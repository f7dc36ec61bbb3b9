/* A table of rows, found by 64-bit key. Any thread may read and update at once; each row is read
 * or updated whole. Lists of keys are distinct and ascending. */
#pragma once

#include "common/store/arena.h"
#include "common/store/digest.h"
#include "common/store/retention.h"
#include "common/store/row_capture.h"
#include "common/store/row_handles.h"
#include "common/store/schema.h"

#include <stdatomic.h>

struct sparse_table;

/* What a table has of its store. The pointers outlive it. */
struct table_setting {
    struct arena *arena;
    const atomic_uint_fast64_t *batches; /* that have been applied */
    struct changes *changes;
    size_t extra_values;
    struct quota quota;
};

/* How many values the table will keep for each row, without the caller's extra ones. */
size_t sparse_table_size_rows(const struct schema *schema, size_t index);

struct sparse_table *sparse_table_create(const struct schema *schema, size_t index,
                                         struct table_setting setting, struct error *error);
void sparse_table_destroy(struct sparse_table *table);

/* An unknown key gives its initial values, and is not stored. */
void sparse_table_read(struct sparse_table *table, const uint64_t *keys, size_t count, float *rows);

/* The same, and appends the keys' handles, for which `handles` has room. */
void sparse_table_read_handles(struct sparse_table *table, const uint64_t *keys, size_t count,
                               float *rows, struct row_handles *handles);

/* Shrinks every row by e^log_decay, if the table decays lazily. It comes before its step's update.
 */
void sparse_table_decay(struct sparse_table *table, double log_decay);

/* Stores the rows that are new, if they are admitted. `handles` is NULL, or the keys'. Fails only
 * when memory runs out. */
bool sparse_table_update(struct sparse_table *table, struct step step, const uint64_t *keys,
                         size_t count, const float *gradients, const struct row_handles *handles,
                         struct error *error);

/* Sets the weights of rows in a table that has had no update, and stores those that are new. A
 * frozen table evicts none, so it fails at its quota. */
bool sparse_table_write(struct sparse_table *table, const uint64_t *keys, size_t count,
                        const float *rows, struct error *error);

/* For a table with one user: sets rows[i] to where a row lives, storing it if it is new. Its
 * weights come first; the caller's `extra_values`, which start as zeros, are at the offset
 * below. */
bool sparse_table_open_rows(struct sparse_table *table, const uint64_t *keys, size_t count,
                            float **rows, struct error *error);
size_t sparse_table_extra_offset(const struct sparse_table *table);

/* The rows in memory, some of which may have expired, and those evicted so far. */
uint64_t sparse_table_rows(const struct sparse_table *table);
uint64_t sparse_table_evicted(const struct sparse_table *table);

void sparse_table_digest(struct sparse_table *table, struct digest *digest);

/* A partition's sketch, at rest. It has no counters if it is unused and `creates` is not set. */
struct sketch *sparse_table_sketch(struct sparse_table *table, size_t partition, bool creates,
                                   struct error *error);

/* The weights that a stored row stands for now. */
void sparse_table_weights(const struct sparse_table *table, const float *row, float *weights);

double sparse_table_log_decay(const struct sparse_table *table);
void sparse_table_set_log_decay(struct sparse_table *table, double log_decay);
