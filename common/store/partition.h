/* One partition of a sparse table: its rows, and the index that finds them. The table locks it.
 *
 * Rows lie in chunks in the order of their creation, each after its key, and move only to fill the
 * gaps that a removal leaves. The index is made of buckets, each a cache line of 32-bit slots. A
 * slot's low bits number a row, and the rest are a tag: more bits of the key. So a look-up reads
 * one line of the index and then the row, and a row costs its key and 5 to 13 bytes of index. A
 * full bucket spills into the next.
 *
 * The top byte of a key is its partition's number, so a row keeps its marks (changes.h) there.
 *
 * A model may have a thousand tables of a few rows each. So a partition's first chunks are small:
 * they start at about one row, and double up to the full size. */
#pragma once

#include <string.h>

#include "common/simd/simd.h"
#include "common/store/arena.h"
#include "common/store/sketch.h"

enum {
    KEY_VALUES = sizeof(uint64_t) / sizeof(float)
};

/* The most that a partition may hold. Zeroed, there is no limit. */
struct quota {
    uint32_t rows;
    uint32_t buckets;
};

struct partition;

/* What the partitions of a table have in common. */
struct row_layout {
    size_t values; /* of a row, without its key */
    size_t chunk_bytes;
    uint32_t chunk_rows;
    unsigned chunk_shift;  /* a row's number is 1 + (its chunk << this) + its place there */
    uint32_t small_chunks; /* that come before the first of the full size */
    uint32_t small_rows;   /* in all of those */
    struct arena *arena;
    struct quota quota;
    void (*before_removal)(const void *context, const struct partition *partition, float *row);
    const void *context;
};

struct row_layout row_layout_for(size_t values, struct arena *arena, struct quota quota);

struct partition {
    pthread_mutex_t lock;
    uint32_t *slots;
    uint32_t bucket_mask;
    uint32_t tag_mask;
    uint32_t rows;
    uint32_t grow_at;      /* rows */
    uint32_t fill_percent; /* of the slots, when the index doubles */
    uint8_t number;
    uint8_t unscanned;     /* the parity bits of the series whose snapshot has not passed it */
    uint8_t unseen_sketch; /* and of those that have not seen its sketch */
    uint32_t compactions;  /* how often removals have moved its rows */
    struct ARRAY_OF(float *) chunks;
    int64_t room; /* how many more rows may start before the next retention_tidy() */
    struct sketch sketch;
};

void partition_init(struct partition *partition, size_t number);
void partition_close(struct partition *partition);

static inline struct probe partition_probe(const struct partition *partition, uint64_t key)
{
    return (struct probe){partition->slots + (key & partition->bucket_mask) * BUCKET_SLOTS,
                          (uint32_t)(key >> 24) & partition->tag_mask, partition->tag_mask};
}

static inline float *partition_row_of_slot(const struct partition *partition,
                                           const struct row_layout *layout, uint32_t slot)
{
    uint32_t number = (slot & ~partition->tag_mask) - 1;
    uint32_t place = number & ((1U << layout->chunk_shift) - 1);
    return partition->chunks.items[number >> layout->chunk_shift] +
           place * (KEY_VALUES + layout->values) + KEY_VALUES;
}

#define KEY_LOW_BITS (UINT64_MAX >> 8)

static inline uint64_t row_key_low(const float *row)
{
    uint64_t key;
    memcpy(&key, row - KEY_VALUES, sizeof key);
    return key & KEY_LOW_BITS;
}

static inline uint8_t *row_marks(float *row)
{
    return (uint8_t *)row - 1;
}

static inline uint64_t partition_first_key(const struct partition *partition)
{
    return (uint64_t)partition->number << 56;
}

static inline uint64_t row_key(const struct partition *partition, const float *row)
{
    return partition_first_key(partition) | row_key_low(row);
}

/* The n-th row to be created. */
float *partition_row(const struct partition *partition, const struct row_layout *layout,
                     uint32_t n);

/* The same, and sets *count to how many rows lie end to end from there. */
float *partition_rows_from(const struct partition *partition, const struct row_layout *layout,
                           uint32_t n, uint32_t *count);

/* NULL if the key has no row. */
float *partition_find(const struct partition *partition, const struct row_layout *layout,
                      uint64_t key);

/* Gives a key that has no row one of zeros. The caller sets its marks. */
float *partition_add(struct partition *partition, const struct row_layout *layout, uint64_t key,
                     struct error *error);

/* The most rows that an index of so many buckets is given, and the memory that a quota can come to.
 */
uint32_t partition_rows_for(uint32_t buckets);
uint64_t partition_bytes_for(const struct row_layout *layout, struct quota quota);

/* Tells how long a row has been idle, from the step of its last update. */
struct ageing {
    size_t stamp_offset;
    uint32_t now;
};

/* Async updates may pass each other, so a stamp can be ahead. */
static inline uint32_t row_age(const float *row, struct ageing ageing)
{
    uint32_t stamp;
    memcpy(&stamp, row + ageing.stamp_offset, sizeof stamp);
    return ageing.now - stamp > INT32_MAX ? 0 : ageing.now - stamp;
}

/* Orders rows by age, and those of one age by bits of the key that place no row in the index. */
static inline uint64_t row_coldness(const float *row, struct ageing ageing)
{
    return (uint64_t)row_age(row, ageing) << 32 | (uint32_t)(row_key_low(row) >> 24);
}

/* Lists the rows that belong in the index's first buckets, until it has half of `most`, and returns
 * how many. For one size of index, the keys alone decide which those are. */
size_t partition_sample(const struct partition *partition, const struct row_layout *layout,
                        const float **rows, size_t most);

/* Removes the rows that are at least that cold, and returns how many. It keeps the memory. */
uint32_t partition_remove_cold(struct partition *partition, const struct row_layout *layout,
                               struct ageing ageing, uint64_t coldness);
