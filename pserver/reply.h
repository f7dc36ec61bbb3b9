/* Reads what a request pulls, and sends it in pieces. */
#pragma once

#include "common/rpc/server.h"
#include "pserver/request.h"

/* `result` is NULL for a request that ended no round. `buffer` is scratch memory. */
bool reply_send(struct rpc_call *call, const struct request *request, struct store *store,
                const struct round_result *result, struct floats *buffer, struct error *error);
