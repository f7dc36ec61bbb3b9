/* Puts a request together from its pieces, and checks every value before any is used. */
#pragma once

#include "common/rpc/rpc.h"
#include "proto/sounder.pb-c.h"
#include "pserver/spooled_push.h"

enum {
    REQUEST_PUSHES_MAX = 32,
    REQUEST_KEPT_PULLS = 2
};
#define REQUEST_BYTES_MAX ((uint64_t)4 << 30) /* with the reply that it asks for */

struct pulled_run {
    size_t table;
    size_t count;
};

/* One table's keys from an earlier request of the stream, and where their rows were. */
struct kept_pull {
    struct keys keys;
    struct row_handles handles;
};

/* By table. It is empty until the stream first keeps a pull under its number. */
struct kept_pulls ARRAY_OF(struct kept_pull);

/* Without a memory limit, its pushes keep their memory from one request to the next. */
struct request {
    struct spool_pool *pool;
    bool partial; /* its last piece is still to come */
    uint64_t bytes;
    uint64_t round;
    struct push pushes[REQUEST_PUSHES_MAX];
    size_t push_count;
    struct ARRAY_OF(struct pulled_run) pulls;
    struct spool pulled_keys; /* of all the runs, end to end */
    bool pull_dense;
    bool pull_bf16;
    bool digest;
    struct kept_pulls kept[REQUEST_KEPT_PULLS];
    struct kept_pull *keeps; /* the tables that the reply is to fill in, or NULL */
};

void request_init(struct request *request, struct spool_pool *pool);

/* Adds a piece to a partial request, or starts the next one with it. `values` is its bulk field. */
bool request_add(struct request *request, const Sounder__Request *piece, struct rpc_reader values,
                 const struct store *store, struct error *error);

/* Gives the pool back the pushes' blocks, once they have been used. */
void request_release_pushes(struct request *request);
void request_close(struct request *request);

/* Checks a load whole, and then sets the weights. */
bool request_load(const Sounder__Load *load, struct store *store, struct error *error);
