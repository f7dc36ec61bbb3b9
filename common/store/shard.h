/* Which server holds what.
 *
 * Data gives ids; a key is an id scrambled one to one, so keys are spread evenly whatever the ids.
 * A key's top 8 bits are its partition, and each server has a run of partitions. A sorted list of
 * keys is therefore already grouped by server and by partition, and is routed without a copy. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/mix.h"

enum {
    PARTITIONS = 256,
    DENSE_BLOCK_VALUES = 8192
};

struct shard {
    uint32_t index;
    uint32_t count;
};

struct range {
    size_t begin;
    size_t end;
};

static inline uint64_t key_of_id(uint64_t id)
{
    return hash_mix(id);
}

static inline uint64_t id_of_key(uint64_t key)
{
    return hash_unmix(key);
}

static inline size_t key_partition(uint64_t key)
{
    return key >> 56;
}

/* The shard's part of `total` things, dealt in runs; earlier shards get the spare ones. */
struct range shard_range(struct shard shard, size_t total);

/* Those of an ascending list of keys that lie in the partitions; and those that the shard has. */
struct range keys_in_partitions(struct range partitions, const uint64_t *keys, size_t count);
struct range shard_keys(struct shard shard, const uint64_t *keys, size_t count);

/* The shard's part of the dense values, in whole blocks. */
struct range shard_dense(struct shard shard, size_t dense_count);

/* A piece of a shard that can be worked on by itself. */
struct shard_part {
    struct range dense; /* whole blocks, counted from the shard's first weight */
    struct range partitions;
};

/* Shares out a shard, which has so many dense values, as the servers share out a model. */
struct shard_part shard_divide(struct shard shard, size_t dense_count, struct shard part);
