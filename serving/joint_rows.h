/* Tables that are read with the same keys share one row_map, so a key costs one search and one row
 * of memory. Such a joint row has a part for each table: its weights and, if the table decays
 * lazily, its own log decay. A table may lack a key that another has. */
#pragma once

#include <string.h>

#include "serving/weights.h"

struct row_part {
    size_t map; /* the first of the tables that share it; the others' maps stay empty */
    size_t offset;
    size_t values;
    double initial_decay; /* of an export: it multiplies an unknown key's initial weights */
};

/* One for each table, for free(). */
struct row_part *row_parts_create(const struct saved_model *saved, struct error *error);

/* Whether the weights' rows could hold those of the other model. */
bool row_parts_suit(const struct weights *weights, const struct saved_model *other);

/* One for each table. */
struct row_map *row_maps_create(const struct weights *weights, bool are_overlays,
                                struct error *error);
void row_maps_destroy(struct row_map *maps, const struct schema *schema);

/* Sets rows[i] to the key's joint row, or NULL. There are at most ROW_MAP_RUN_MAX keys. */
void joint_rows_find(const struct weights *weights, size_t map, const uint64_t *keys, size_t count,
                     const float **rows);

/* NULL if `row` is, or if the table lacks the key: its part then starts with a NaN of all ones. */
static inline const float *joint_row_part(const float *row, struct row_part part)
{
    uint32_t bits = UINT32_MAX;
    if (row) {
        memcpy(&bits, row + part.offset, sizeof bits);
    }
    return bits != UINT32_MAX ? row + part.offset : NULL;
}

/* Brings some keys' rows into the cache together, so that their misses overlap. */
static inline void joint_rows_prefetch(const struct weights *weights, size_t table,
                                       const uint64_t *keys, size_t count)
{
    const float *unused[ROW_MAP_RUN_MAX];
    joint_rows_find(weights, weights->parts[table].map, keys, count, unused);
}

/* Changes one table's part, in the overlays if the weights have them. With ROW_REMOVED, it removes
 * the part. `scratch` is the caller's. */
bool joint_rows_put(const struct weights *weights, size_t table, uint64_t key, const float *values,
                    struct floats *scratch, struct error *error);
