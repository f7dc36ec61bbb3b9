/* Sends one server its part of an exchange, in pieces. */
#pragma once

#include "common/rpc/client.h"
#include "common/store/shard.h"
#include "trainer/client/client.h"

struct request_head {
    uint64_t round;
    Sounder__Tally *tally; /* or NULL */
};

bool request_write(struct rpc_client *rpc, struct shard server, const struct schema *schema,
                   struct request_head head, const struct exchange *exchange, struct error *error);
