/* Writes a shard's snapshot on a thread of its own. One thread at a time may call. */
#pragma once

#include "common/base/thread.h"
#include "common/checkpoint/shard_file.h"

/* A zeroed one is idle. It must not move. */
struct shard_writer {
    uint64_t id; /* of the latest save */
    char folder[PATH_MAX];
    struct snapshot *snapshot;
    struct snapshot_request request;
    struct shard_output outputs[2];
    size_t output_count;
    struct thread thread;
    atomic_bool is_cancelled;
    atomic_bool is_done; /* then the rest may be read */

    bool succeeded;
    struct error error;
    double waited_s; /* of the updates, for the disk */
};

/* Takes the cut, while no update is under way, and starts to write into `folder`. An earlier save
 * that has not ended is given up. */
bool shard_writer_start(struct shard_writer *writer, struct store *store, uint64_t id,
                        struct snapshot_request request, const char *folder, struct error *error);

/* These leave it done, or idle. The second gives up what is left. */
void shard_writer_wait(struct shard_writer *writer);
void shard_writer_stop(struct shard_writer *writer);
