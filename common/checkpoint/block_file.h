/* One pserver's part of a checkpoint or a publication: a run of checksummed blocks.
 * docs/checkpoint-format.md describes them. Errors name the file. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "common/base/array.h"

enum block_kind {
    BLOCK_COUNTERS = 1,
    BLOCK_DENSE,
    BLOCK_ROWS,
    BLOCK_END,
    BLOCK_RETENTION, /* a partition's admission sketch, or its room, or both */
    BLOCK_EVICTED,
    BLOCK_REMOVALS, /* keys whose rows in older layers are gone */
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

#define SHARD_PREFIX "shard-"

enum shard_kind {
    SHARD_OWN,       /* shard-0: a checkpoint's newest layer, or a publication's base */
    SHARD_INHERITED, /* shard-0.ID: an older layer of a checkpoint */
    SHARD_DELTA,     /* shard-0.delta: a publication's changes */
};

/* Which file it is. A block that belongs to another fails its checksum. */
struct shard_name {
    const char *folder;
    uint64_t checkpoint_id; /* of the save that wrote it */
    uint32_t index;
    FILE *unnamed; /* if set, it is the file, and the folder only says where that is */
    enum shard_kind kind;
};

void shard_path(struct shard_name name, char path[PATH_MAX]);

/* A zeroed one is closed. One thread at a time may use it. */
struct block_file {
    char path[PATH_MAX];
    FILE *stream;
    bool borrowed;
    uint64_t seed;
    uint64_t offset; /* of the next block */
};

/* Call block_file_close() afterwards, also on failure. `mode` is fopen()'s. */
bool block_file_open(struct block_file *file, struct shard_name name, const char *mode,
                     struct error *error);
/* Returns `ok`, and keeps the error of a failure before it. */
bool block_file_close(struct block_file *file, bool ok, struct error *error);

bool block_file_write(struct block_file *file, struct block_header header,
                      const struct chars *payload, struct error *error);
/* Waits until what has been written is on the disk. */
bool block_file_sync(struct block_file *file, struct error *error);

/* Reading a block is the first of these, and then one of the other two. *block points into
 * `payload`. BLOCK_END must be read, and checks that the file ends there. */
bool block_file_read_header(struct block_file *file, struct block_header *header,
                            struct error *error);
bool block_file_read_payload(struct block_file *file, struct block_header header,
                             struct chars *payload, struct block *block, struct error *error);
bool block_file_skip_payload(struct block_file *file, struct block_header header,
                             struct error *error);

/* To an `offset` that it has had. */
bool block_file_seek(struct block_file *file, uint64_t offset, struct error *error);

struct block_visitor {
    /* Blocks that are not wanted are skipped unchecked. NULL wants all. */
    bool (*wants)(void *context, const struct block_header *header);
    bool (*take)(void *context, const struct block *block, struct error *error); /* may be NULL */
    void *context;
};

/* Visits a whole file's blocks, but for the last. */
bool block_file_visit(struct shard_name name, const struct block_visitor *visitor,
                      struct error *error);
