/* One pserver's part of a checkpoint: a run of checksummed blocks. docs/checkpoints.md has the
 * format. */
#pragma once

#include "common/checkpoint/file_format.h"
#include "common/store/store.h"

#include <stdio.h>

enum block_kind {
    BLOCK_COUNTERS = 1,
    BLOCK_DENSE,
    BLOCK_ROWS,
    BLOCK_END,
    BLOCK_RETENTION, /* a partition's admission sketch, if it has one, and its room */
    BLOCK_EVICTED
};

struct block_header {
    uint32_t kind;
    uint32_t table;
    uint32_t place;  /* the partition of rows, or the number of a dense block */
    uint32_t count;  /* rows, dense weights, a sketch's bytes, or the tables beyond eight */
    uint32_t values; /* for each of them, with the optimizer's state; or a partition's room */
    uint32_t extra;  /* 1 if the rows have stamps; a sketch's sightings */
};

struct block_counters {
    uint64_t batches;
    uint64_t dense_updates;
    uint64_t sparse_updates;
    double log_decays[]; /* by table; FORMAT_1_TABLES and the header's count more */
};

struct block {
    struct block_header header;
    const struct block_counters *counters;
    const uint64_t *keys;
    const float *values;
};

/* Which file it is. A block that belongs to another fails its checksum. */
struct shard_name {
    const char *folder;
    uint64_t checkpoint_id;
    uint32_t index;
    FILE *unnamed; /* if set, it is the file, and the folder only says where that is */
};

/* The store must be at rest. The file is left to the kernel to write out; shard_file_sync() waits
 * for that. Sets *bytes to its size. */
bool shard_file_write(struct shard_name name, struct store *store, uint64_t *bytes,
                      struct error *error);
bool shard_file_sync(struct shard_name name, struct error *error);

struct block_visitor {
    /* Blocks that are not wanted are skipped unchecked. NULL wants all. */
    bool (*wants)(void *context, const struct block_header *header);
    bool (*take)(void *context, const struct block *block, struct error *error); /* may be NULL */
    void *context;
};

/* Errors name the file. */
bool shard_file_read(struct shard_name name, const struct block_visitor *visitor,
                     struct error *error);
