#include "common/store/shard.h"

#include "common/base/array.h"

struct range shard_range(struct shard shard, size_t total)
{
    return (struct range){(total * shard.index + shard.count - 1) / shard.count,
                          (total * (shard.index + 1) + shard.count - 1) / shard.count};
}

static size_t keys_before(size_t partition, const uint64_t *keys, size_t count)
{
    struct range open = {0, count};
    while (open.begin < open.end) {
        size_t middle = open.begin + (open.end - open.begin) / 2;
        if (key_partition(keys[middle]) < partition) {
            open.begin = middle + 1;
        } else {
            open.end = middle;
        }
    }
    return open.begin;
}

struct range keys_in_partitions(struct range partitions, const uint64_t *keys, size_t count)
{
    return (struct range){keys_before(partitions.begin, keys, count),
                          keys_before(partitions.end, keys, count)};
}

struct range shard_keys(struct shard shard, const uint64_t *keys, size_t count)
{
    return keys_in_partitions(shard_range(shard, PARTITIONS), keys, count);
}

struct range shard_dense(struct shard shard, size_t dense_count)
{
    struct range blocks = shard_range(shard, howmany(dense_count, DENSE_BLOCK_VALUES));
    return (struct range){MIN(blocks.begin * DENSE_BLOCK_VALUES, dense_count),
                          MIN(blocks.end * DENSE_BLOCK_VALUES, dense_count)};
}

struct shard_part shard_divide(struct shard shard, size_t dense_count, struct shard part)
{
    struct range own = shard_range(shard, PARTITIONS);
    struct range partitions = shard_range(part, own.end - own.begin);
    return (struct shard_part){
        .dense = shard_dense(part, dense_count),
        .partitions = {own.begin + partitions.begin, own.begin + partitions.end}};
}
