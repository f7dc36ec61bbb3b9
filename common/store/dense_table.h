/* One shard's run of the dense weights. Any thread may read and update at once; each block of
 * DENSE_BLOCK_VALUES is read or updated whole. */
#pragma once

#include "common/store/changes.h"
#include "common/store/digest.h"
#include "common/store/schema.h"
#include "common/store/shard.h"

struct dense_table;

struct dense_table *dense_table_create(const struct schema *schema, struct shard shard,
                                       struct changes *changes, struct error *error);
void dense_table_destroy(struct dense_table *table);

/* Reads `count` weights, from the shard's `first`. */
void dense_table_read(struct dense_table *table, size_t first, size_t count, float *weights);

/* Replaces them, and keeps the optimizer's state. */
void dense_table_write(struct dense_table *table, size_t first, size_t count, const float *weights);

/* Takes a step for each kind of tensor, and a gradient for each weight of `part`, which is whole
 * blocks of the shard. */
void dense_table_update(struct dense_table *table, const struct step steps[TENSOR_KINDS],
                        struct range part, const float *gradients);

void dense_table_digest(struct dense_table *table, struct digest *digest);

/* For snapshot.c: takes the shard's block of that number into `buffer`, unless the series has seen
 * it. False if it was busy. */
bool dense_table_scan(struct dense_table *table, enum series series, size_t number,
                      struct chars *buffer);

/* For checkpoints: the weights of the block that starts at the shard's `first`, and after them each
 * kind of optimizer state. The table must be at rest. */
float *dense_table_block(struct dense_table *table, size_t first);
