#include "common/store/retention.h"

#include <assert.h>
#include <sys/param.h>

#include "common/base/sort.h"

enum {
    EVICTED_PART = 8, /* one row in so many goes at a time */
    SAMPLES = 128,
    BUCKETS_MIN = 32,
};

size_t retention_sketch_bytes(const struct retention *retention)
{
    return retention->admit_count > 1
               ? (size_t)1 << (63 - __builtin_clzll(retention->sketch_bytes / PARTITIONS))
               : 0;
}

static uint64_t shard_bytes(const struct schema *schema, struct shard shard,
                            const size_t *row_values, struct quota quota)
{
    struct range dense = shard_dense(shard, schema_dense_count(schema));
    struct range partitions = shard_range(shard, PARTITIONS);
    uint64_t bytes = (dense.end - dense.begin) * (1 + schema->dense_rule.optimizer->state_values) *
                     sizeof(float);
    for (size_t t = 0; t < schema->table_count; t++) {
        struct row_layout layout = row_layout_for(row_values[t], NULL);
        bytes += (partitions.end - partitions.begin) *
                 (partition_bytes_for(&layout, quota) + retention_sketch_bytes(&schema->retention));
    }
    return bytes;
}

bool retention_find_quota(const struct schema *schema, struct shard shard, const size_t *row_values,
                          struct quota *quota, struct error *error)
{
    uint64_t limit = schema->retention.memory_limit;
    *quota = (struct quota){0};
    for (uint32_t buckets = BUCKETS_MIN; limit && partition_rows_for(buckets); buckets *= 2) {
        uint32_t fits = 0;
        for (uint32_t more = 1U << 30; more > 0; more /= 2) {
            struct quota larger = {fits + more, buckets};
            bool indexed = larger.rows <= partition_rows_for(buckets);
            if (indexed && shard_bytes(schema, shard, row_values, larger) <= limit) {
                fits = larger.rows;
            }
        }
        *quota = fits > quota->rows ? (struct quota){fits, buckets} : *quota;
    }
    uint64_t least =
        shard_bytes(schema, shard, row_values, (struct quota){3 * ROOM_ROWS, BUCKETS_MIN});
    if (limit != 0 && limit < least) {
        return FAIL(error, STATUS_INVALID, "--memory-limit must be at least %juM for this model",
                    (uintmax_t)howmany(least, 1 << 20));
    }
    return true;
}

/* The age that about `count` of the rows have reached, by a sample. Some row has reached it. */
static uint32_t age_of_coldest(const struct partition *partition, const struct row_layout *layout,
                               struct ageing ageing, uint32_t count)
{
    assert(partition->rows > 0);
    int64_t ages[SAMPLES];
    for (uint32_t i = 0; i < SAMPLES; i++) {
        uint32_t n = (uint32_t)((uint64_t)i * partition->rows / SAMPLES);
        ages[i] = row_age(partition_row(partition, layout, n), ageing);
    }
    sort_in_place(ages, SAMPLES);
    uint64_t colder = MIN((uint64_t)count * SAMPLES / partition->rows, SAMPLES - 1);
    return (uint32_t)ages[SAMPLES - 1 - colder];
}

struct removals retention_tidy(const struct retention *retention, struct partition *partition,
                               const struct row_layout *layout, struct ageing ageing)
{
    struct removals removals = {0};
    uint32_t full = layout->quota.rows ? layout->quota.rows - ROOM_ROWS : UINT32_MAX;
    if (retention->ttl_steps) {
        removals.expired = partition_remove_idle(partition, layout, ageing,
                                                 (uint32_t)retention->ttl_steps, UINT32_MAX);
    }
    /* Nearly full counts as full, or a trickle of expiries would bring it back here at once. */
    uint32_t count = full / EVICTED_PART;
    bool evicts = partition->rows + removals.expired >= full;
    while (evicts && partition->rows > full - count / 4) {
        removals.evicted += partition_remove_idle(partition, layout, ageing,
                                                  age_of_coldest(partition, layout, ageing, count),
                                                  count + count / 2);
    }
    partition->tidy_at =
        retention->ttl_steps ? MIN(partition->rows + partition->rows / 4 + ROOM_ROWS, full) : full;
    return removals;
}
