/* What the sparse table's own files share. */
#pragma once

#include "common/store/partition.h"
#include "common/store/sparse_table.h"

struct sparse_table {
    struct table_spec spec;
    uint64_t mark; /* that no other table has had; 0 if rows may move */
    uint64_t name_hash;
    uint64_t seed;
    struct row_layout layout;
    size_t extra_offset;
    bool decays;
    size_t decay_offset; /* of a row's own double */
    _Atomic double log_decay;
    atomic_uint_fast64_t rows;
    struct retention retention;
    size_t sketch_bytes;
    bool stamps;
    size_t stamp_offset;
    const atomic_uint_fast64_t *batches;
    uint64_t batches_per_step;
    atomic_uint_fast64_t evicted;
    struct tracked_table tracked;

    struct partition partitions[PARTITIONS];
};

static inline uint32_t steps_done(const struct sparse_table *table)
{
    return table->stamps ? (uint32_t)(*table->batches / table->batches_per_step) : 0;
}

static inline bool has_expired(const struct sparse_table *table, const float *row, uint32_t now)
{
    return table->retention.ttl_steps &&
           row_age(row, (struct ageing){table->stamp_offset, now}) >= table->retention.ttl_steps;
}

/* Rows may move, so it comes before any is found. */
static inline void make_room(struct sparse_table *table, struct partition *partition, uint32_t now)
{
    if (table->stamps && partition->room <= 0) {
        struct removals removals = retention_tidy(&table->retention, partition, &table->layout,
                                                  (struct ageing){table->stamp_offset, now});
        table->rows -= removals.expired + removals.evicted;
        table->evicted += removals.evicted;
    }
}
