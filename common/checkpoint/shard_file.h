/* Writes a snapshot of a shard as files of blocks. A weight that is not finite is never written. */
#pragma once

#include "common/checkpoint/block_file.h"
#include "common/store/snapshot.h"

struct shard_output {
    struct shard_name name;
    bool changes_only; /* and the removals; otherwise every row */
    uint64_t bytes;    /* set to its size */
};

/* Reads the snapshot to its end, into one or two files. Those with a name are then on the disk. */
bool shard_files_write(struct snapshot *snapshot, bool weights_only, struct shard_output *outputs,
                       size_t count, struct error *error);

/* Writes all of a store that is at rest. */
bool shard_file_write(struct shard_name name, struct store *store, struct error *error);
