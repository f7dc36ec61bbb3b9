/* Sends one server its part of an exchange, in pieces. */
#pragma once

#include "common/cluster/values.h"
#include "common/rpc/client.h"
#include "common/store/shard.h"
#include "trainer/client/client.h"

struct request_head {
    uint64_t round;
    Sounder__Tally *progress; /* or NULL */
    size_t piece_bytes;
    bool pull_bf16;
    struct halves *halves; /* NULL unless pushes go in bf16; it has room for a piece */
};

bool request_write(struct rpc_client *rpc, struct shard server, const struct schema *schema,
                   struct request_head head, const struct exchange *exchange, struct error *error);
