/* Reads what a request pulls, and sends it in pieces. */
#pragma once

#include "common/cluster/values.h"
#include "common/rpc/server.h"
#include "pserver/request.h"

/* Scratch memory. A zeroed one is ready; its owner frees the items. */
struct reply_buffer {
    struct floats floats;
    struct halves halves;
};

/* `result` is NULL for a request that ended no round. */
bool reply_send(struct rpc_call *call, const struct request *request, struct store *store,
                const struct round_result *result, struct reply_buffer *buffer,
                struct error *error);
