/* Sends one server its part of an exchange, in pieces. */
#pragma once

#include "common/rpc/client.h"
#include "common/store/shard.h"
#include "trainer/client/client.h"

/* How many of a client's requests of each kind have been answered. */
struct history {
    uint64_t pushes;
    uint64_t loads;
};

bool request_write(struct rpc_client *rpc, struct shard server, const struct schema *schema,
                   struct history history, const struct exchange *exchange, struct error *error);
