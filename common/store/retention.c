#include "common/store/retention.h"

#include <assert.h>
#include <sys/param.h>

#include "common/base/sort.h"

enum {
    EVICTED_PART = 8, /* one row in so many goes at a time */
    SAMPLES_MAX = 256,
    BUCKETS_MIN = 32,
    ROWS_MIN = 3 * ROOM_ROWS,
};

size_t retention_sketch_bytes(const struct retention *retention)
{
    return retention->admit_count > 1
               ? (size_t)1 << (63 - __builtin_clzll(retention->sketch_bytes / PARTITIONS))
               : 0;
}

static uint64_t share_of(const struct table_spec *table)
{
    return MAX(table->memory_share, 1);
}

/* Gives the tables of the largest share so many rows, and returns what the shard would then take.
 */
static uint64_t share_out(const struct schema *schema, struct shard shard, const size_t *row_values,
                          uint32_t rows, struct quota *quotas)
{
    struct range dense = shard_dense(shard, schema_dense_count(schema));
    struct range partitions = shard_range(shard, PARTITIONS);
    uint64_t bytes = (dense.end - dense.begin) * (1 + schema->dense_rule.optimizer->state_values) *
                     sizeof(float);
    uint64_t largest = 1;
    for (size_t t = 0; t < schema->table_count; t++) {
        largest = MAX(largest, share_of(&schema->tables[t]));
    }
    for (size_t t = 0; t < schema->table_count; t++) {
        struct quota quota = {
            (uint32_t)MAX(rows * share_of(&schema->tables[t]) / largest, ROWS_MIN), BUCKETS_MIN};
        for (; partition_rows_for(quota.buckets) < quota.rows; quota.buckets *= 2) {
            if (partition_rows_for(quota.buckets) == 0) {
                return UINT64_MAX; /* no index is that large */
            }
        }
        struct row_layout layout = row_layout_for(row_values[t], NULL, quota);
        size_t sketch = schema->tables[t].frozen ? 0 : retention_sketch_bytes(&schema->retention);
        bytes +=
            (partitions.end - partitions.begin) * (partition_bytes_for(&layout, quota) + sketch);
        quotas[t] = quota;
    }
    return bytes;
}

bool retention_find_quotas(const struct schema *schema, struct shard shard,
                           const size_t *row_values, struct quota *quotas, struct error *error)
{
    uint64_t limit = schema->retention.memory_limit;
    if (limit == 0) {
        return true;
    }
    uint64_t least = share_out(schema, shard, row_values, ROWS_MIN, quotas);
    if (limit < least) {
        return FAIL(error, STATUS_INVALID, "--memory-limit must be at least %juM for this model",
                    (uintmax_t)howmany(least, 1 << 20));
    }
    uint32_t fits = 0;
    for (uint32_t more = 1U << 30; more > 0; more /= 2) {
        fits += share_out(schema, shard, row_values, fits + more, quotas) <= limit ? more : 0;
    }
    share_out(schema, shard, row_values, fits, quotas);
    return true;
}

/* The coldness that about `count` of the rows have reached, by a sample. Some row has reached it.
 * A partition this full has the index of its quota, whatever its history. */
static uint64_t coldness_to_evict(const struct partition *partition,
                                  const struct row_layout *layout, struct ageing ageing,
                                  uint32_t count)
{
    assert(partition->bucket_mask + 1 == layout->quota.buckets);
    const float *rows[SAMPLES_MAX];
    int64_t coldness[SAMPLES_MAX];
    size_t samples = partition_sample(partition, layout, rows, SAMPLES_MAX);
    assert(samples > 0);
    for (size_t i = 0; i < samples; i++) {
        coldness[i] = (int64_t)row_coldness(rows[i], ageing);
    }
    sort_in_place(coldness, samples);
    size_t colder = MIN((uint64_t)count * samples / partition->rows, samples - 1);
    return (uint64_t)coldness[samples - 1 - colder];
}

static uint32_t rows_when_full(const struct row_layout *layout)
{
    return layout->quota.rows ? layout->quota.rows - ROOM_ROWS : UINT32_MAX;
}

struct removals retention_tidy(const struct retention *retention, struct partition *partition,
                               const struct row_layout *layout, struct ageing ageing)
{
    struct removals removals = {0};
    if (retention->ttl_steps) {
        removals.expired =
            partition_remove_cold(partition, layout, ageing, retention->ttl_steps << 32);
    }
    /* Nearly full counts as full, or a trickle of expiries would bring it back here at once. */
    uint32_t full = rows_when_full(layout);
    uint32_t count = full / EVICTED_PART;
    uint32_t nearly_full = full - count / 4;
    while (partition->rows > nearly_full) {
        removals.evicted += partition_remove_cold(
            partition, layout, ageing, coldness_to_evict(partition, layout, ageing, count));
    }
    /* Expired rows are cleared out as the partition grows, but never so late that it would evict.
     */
    int64_t grown = (int64_t)partition->rows + partition->rows / 4 + ROOM_ROWS;
    bool comes_early = retention->ttl_steps && grown + ROOM_ROWS <= nearly_full;
    partition->room = (comes_early ? grown : full) - partition->rows;
    return removals;
}

void retention_restore_room(struct partition *partition, const struct row_layout *layout,
                            uint32_t room)
{
    partition->room = MIN((int64_t)room, (int64_t)rows_when_full(layout) - partition->rows);
}
