/* A table of rows, found by 64-bit key. Any thread may read and update at once; each row is read
 * or updated whole. Lists of keys are distinct and ascending. */
#pragma once

#include "common/store/arena.h"
#include "common/store/digest.h"
#include "common/store/schema.h"

struct sparse_table;

/* The table takes its rows from `arena`, which outlives it. */
struct sparse_table *sparse_table_create(const struct schema *schema, size_t index,
                                         size_t note_values, struct arena *arena,
                                         struct error *error);
void sparse_table_destroy(struct sparse_table *table);

/* An unknown key gives its initial values, and is not stored. */
void sparse_table_read(struct sparse_table *table, const uint64_t *keys, size_t count, float *rows);

/* Stores the rows that are new. Fails only when memory runs out. */
bool sparse_table_update(struct sparse_table *table, struct step step, const uint64_t *keys,
                         size_t count, const float *gradients, struct error *error);

/* Sets the weights of rows in a table that has had no update, and stores those that are new. */
bool sparse_table_write(struct sparse_table *table, const uint64_t *keys, size_t count,
                        const float *rows, struct error *error);

/* For a table with one user: sets rows[i] to where a row lives, storing it if it is new. Its
 * weights come first; its note, the caller's `note_values` that start as zeros, is at the offset
 * below. */
bool sparse_table_open_rows(struct sparse_table *table, const uint64_t *keys, size_t count,
                            float **rows, struct error *error);
size_t sparse_table_note_offset(const struct sparse_table *table);

uint64_t sparse_table_rows(const struct sparse_table *table);
void sparse_table_digest(struct sparse_table *table, struct digest *digest);

/* For checkpoints. A stored row has this many values: its weights, and what goes with them. */
size_t sparse_table_row_values(const struct sparse_table *table);

/* Lists up to `most` more of a partition's stored rows, and returns how many. *cursor starts at 0.
 * The table must be at rest. */
size_t sparse_table_list(struct sparse_table *table, size_t partition, size_t *cursor, size_t most,
                         uint64_t *keys, const float **rows);

/* The weights that a stored row stands for now. */
void sparse_table_weights(const struct sparse_table *table, const float *row, float *weights);

double sparse_table_log_decay(const struct sparse_table *table);
void sparse_table_set_log_decay(struct sparse_table *table, double log_decay);
