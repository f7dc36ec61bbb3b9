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

/* A reply on its way. Set the first four, and zero the rest. */
struct reply {
    const struct request *request;
    const struct round_result *result; /* NULL for a request that ended no round */
    size_t piece_bytes;
    uint64_t version; /* of the store, before the first piece is read */

    size_t dense_sent;
    size_t pull;         /* the first that has not been answered whole */
    size_t sent_of_pull; /* keys */
    size_t keys_sent;    /* of all the pulls */
    bool more;           /* a piece has been sent, and it was not the last */
};

bool reply_send_piece(struct reply *reply, struct rpc_call *call, struct store *store,
                      struct reply_buffer *buffer, struct error *error);
