/* A worker's own line to the pservers. It pulls the next batch's embeddings while the worker
 * computes the present one.
 *
 * With one async thread there is nothing to merge, so the prefetcher also does the communicator's
 * work: the same round trip carries the last gradient out, and brings the dense weights back. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/comm/config.h"
#include "trainer/comm/hogwild.h"

/* Zeroed except for the first four. */
struct prefetcher {
    struct client *client;
    struct hogwild *weights;
    struct applied_hook hook;
    bool damps; /* as in struct scaling */

    struct exchange exchange; /* the caller sets its pulls while none is under way */
    bool under_way;
    uint64_t embeddings_version; /* of the latest that have arrived */
    struct gradient held;        /* it goes with the next exchange, if `holds` */
    bool holds;
    uint64_t held_batch;
    struct push push;
    struct push *pushes[1];
    uint64_t pushed_batch;
};

void prefetcher_close(struct prefetcher *prefetcher);

/* Takes the mean gradient of a batch for the next exchange. `gradient` gets spare memory. */
void prefetcher_hold(struct prefetcher *prefetcher, uint64_t batch, struct gradient *gradient);

/* Starts an exchange, unless there is neither a pull nor a gradient. It brings the dense weights
 * back if it carries a gradient, or if it `refreshes` them. */
bool prefetcher_send(struct prefetcher *prefetcher, bool refreshes, struct error *error);
/* Waits for the one that is under way, if any is. */
bool prefetcher_await(struct prefetcher *prefetcher, struct error *error);
