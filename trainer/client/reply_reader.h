/* Puts the pieces of one server's reply where the exchange wants them. */
#pragma once

#include "common/rpc/client.h"
#include "common/store/shard.h"
#include "trainer/client/client.h"

/* It starts zeroed, except for the first four. */
struct reply_reader {
    struct exchange *exchange;
    const struct schema *schema;
    struct shard server;
    struct range dense; /* still to come */
    size_t next_pull;
    float *rows; /* where the current pull's next value goes */
    size_t rows_left;
};

/* `rpc` has just received the piece. Fails if the piece holds more, or the reply less, than was
 * asked for. */
bool reply_reader_add(struct reply_reader *reader, const Sounder__Reply *piece,
                      const struct rpc_client *rpc, struct error *error);
