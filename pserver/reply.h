/* Reads what a request pulls, and sends it in pieces. */
#pragma once

#include "common/rpc/server.h"
#include "pserver/request.h"

/* A reply on its way. Set the first four, and zero the rest. */
struct reply {
    const struct request *request;
    const struct round_result *result; /* NULL for a request that ended no round */
    size_t piece_bytes;
    uint64_t version; /* of the store, before the first piece is read */

    size_t dense_sent;
    struct pull_place {
        size_t pull; /* the first that has not been answered whole */
        size_t key;  /* within that */
    } next;
    size_t keys_sent; /* of all the pulls */
    bool more;        /* a piece has been sent, and it was not the last */
};

bool reply_send_piece(struct reply *reply, struct rpc_call *call, struct store *store,
                      struct error *error);
