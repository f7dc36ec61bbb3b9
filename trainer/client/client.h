/* How a trainer reaches the parameters: on pservers, or in its own process. One thread at a time
 * may use a client; client_fork() gives another thread one of its own. */
#pragma once

#include "common/checkpoint/handler.h"
#include "common/cluster/member.h"
#include "common/settings/model.h"
#include "common/store/digest.h"
#include "common/store/row_pull.h"
#include "common/store/slice_tree.h"

/* Sets some dense weights, or some rows, before the first update. It fits in one message. */
struct load {
    size_t first_dense;
    const float *dense;
    size_t dense_count;
    struct row_pull rows;
};

/* One round trip: the pushes, and then the pulls. In sync mode the pulls wait for the round to end.
 */
struct exchange {
    const struct load *load;                   /* if set, nothing else is */
    const Sounder__Order *order;               /* a checkpoint request; likewise */
    struct checkpoint_reply *checkpoint_reply; /* adds up the answers to it */
    struct push *const *pushes;                /* ascending; at most one outside sync mode */
    size_t push_count;
    struct row_pulls pulls;
    float *dense;          /* receives the dense weights, unless NULL */
    struct digest *digest; /* likewise */
    bool exact;            /* the pulls are not rounded, even with --precision bf16 */
    struct pool *pool;     /* idle threads that a local client may use, or NULL */

    struct round_result result; /* set by a sync push */
    uint64_t version;           /* set to the first shard's store_version() at the pulls */
};

struct client;

struct client_ops {
    /* The halves of an exchange. Without `send`, `receive` does it all. */
    bool (*send)(struct client *client, struct exchange *exchange, struct error *error);
    bool (*receive)(struct client *client, struct exchange *exchange, struct error *error);
    /* Without `fork`, any thread may use the client itself. */
    struct client *(*fork)(struct client *client, struct error *error);
    void (*destroy)(struct client *client);
};

struct client {
    const struct client_ops *ops;
    struct meter *meter;
    size_t extra_users;
};

/* A sync exchange with pushes must bring one, for all the slices. With no schema, as below. */
struct client *client_create_local(const struct saving_settings *saving, enum precision precision,
                                   const struct schema *schema, struct meter *meter,
                                   struct error *error);

/* The arguments outlive the client. With no schema it can only claim and probe the checkpoint
 * folder. With no member it belongs to no generation. */
struct client *client_create_remote(const struct cluster_settings *cluster,
                                    enum precision precision, const struct schema *schema,
                                    struct member *member, struct meter *meter,
                                    struct error *error);

/* One thread forks and destroys all the clients of a family. */
struct client *client_fork(struct client *client, struct error *error);
void client_destroy(struct client *client);

bool client_exchange(struct client *client, struct exchange *exchange, struct error *error);

/* The same in two halves, so that the caller can work in between. */
bool client_send(struct client *client, struct exchange *exchange, struct error *error);
bool client_receive(struct client *client, struct exchange *exchange, struct error *error);

/* Sends every shard a checkpoint request. `manifest` may be NULL, and *reply starts zeroed. */
bool client_checkpoint_request(struct client *client, Sounder__Action action, uint64_t id,
                               const struct manifest *manifest, struct checkpoint_reply *reply,
                               struct error *error);
