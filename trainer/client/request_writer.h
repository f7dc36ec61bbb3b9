/* Sends one server its part of an exchange, in pieces. */
#pragma once

#include "common/rpc/client.h"
#include "common/store/shard.h"
#include "trainer/client/client.h"

bool request_write(struct rpc_client *rpc, struct shard server, const struct schema *schema,
                   uint64_t round, const struct exchange *exchange, struct error *error);
