/* How a trainer reaches the parameters: on pservers, or in its own process. One thread at a time
 * may use a client. */
#pragma once

#include "common/cluster/member.h"
#include "common/store/digest.h"
#include "common/store/slice_tree.h"

/* Reads the rows of `count` ascending keys into `rows`. */
struct row_pull {
    size_t table;
    const uint64_t *keys;
    size_t count;
    float *rows;
};

struct row_pulls ARRAY_OF(struct row_pull);

/* One round trip. With pushes, it waits for the round to end, and then pulls. */
struct exchange {
    uint64_t round;
    struct push *const *pushes; /* ascending */
    size_t push_count;
    struct row_pulls pulls;
    float *dense;          /* receives the dense weights, unless NULL */
    struct digest *digest; /* likewise */

    struct round_result result; /* set if there were pushes */
};

struct client {
    bool (*exchange)(struct client *client, struct exchange *exchange, struct error *error);
    void (*destroy)(struct client *client);
    struct traffic traffic;
};

/* Every exchange with pushes must bring one, for all the slices. */
struct client *client_create_local(const struct schema *schema, struct error *error);

/* All three outlive the client. */
struct client *client_create_remote(const struct job *job, const struct schema *schema,
                                    const struct patience *patience, struct error *error);
