/* How large the messages between trainers and pservers are. It changes no result. */
#pragma once

#include "common/rpc/rpc.h"
#include "common/settings/cluster.h"

/* A pserver holds a piece or two for each stream and for each thread, so under a memory limit the
 * pieces are small. */
static inline size_t piece_bytes_for(const struct cluster_settings *cluster)
{
    return cluster->memory_limit == UNSET ? RPC_PIECE_BYTES : RPC_SMALL_PIECE_BYTES;
}
