/* What snapshots and checkpoints need of a sparse table: to scan its rows, and to restore them. */
#pragma once

#include "common/store/sparse_table.h"

/* A stored row has this many values: its weights, what goes with them, and last
 * the step of its last update, if the table has stamps. */
size_t sparse_table_row_values(const struct sparse_table *table);
bool sparse_table_has_stamps(const struct sparse_table *table);

/* Stores a saved row, which the next save need not write again. One without a stamp counts as just
 * updated, and so as changed. */
bool sparse_table_restore_row(struct sparse_table *table, uint64_t key, const float *values,
                              bool stamped, struct error *error);

/* How many more rows may start in a partition before it next looks for some to evict; 0 without a
 * memory limit. The table is at rest, and the room is restored after the partition's rows. */
uint32_t sparse_table_room(const struct sparse_table *table, size_t partition);
void sparse_table_restore_room(struct sparse_table *table, size_t partition, uint32_t room);

/* For snapshot.c. The first is part of the cut. The second is as row_capture_scan(), but may do
 * nothing if the partition is busy. */
void sparse_table_begin_scan(struct sparse_table *table, enum series series,
                             struct range partitions);
bool sparse_table_scan(struct sparse_table *table, enum series series, size_t partition,
                       struct row_scan *scan, struct chars *buffer);
size_t sparse_table_captured_bytes(const struct sparse_table *table, bool weights_only);

/* The share of about `samples` rows that have changed since the series' last cut. */
double sparse_table_changed_share(struct sparse_table *table, enum series series,
                                  struct range partitions, size_t samples);
