/* Sends one server its part of an exchange, in pieces. */
#pragma once

#include "common/rpc/client.h"
#include "common/store/shard.h"
#include "trainer/client/client.h"

struct request_head {
    uint64_t round;
    Sounder__Tally *progress; /* or NULL */
    size_t piece_bytes;
    bool pull_bf16;
    bool push_bf16;
    uint32_t keep_pull; /* as in the protocol, or 0 */
    uint32_t kept_pull; /* likewise, for every table of the one push */
};

bool request_write(struct rpc_client *rpc, struct shard server, const struct schema *schema,
                   struct request_head head, const struct exchange *exchange, struct error *error);
