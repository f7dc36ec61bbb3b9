/* A training thread's own line to the pservers, for async mode with one thread. One round
 * trip carries a batch's gradient out, and brings back a later batch's rows and the dense weights,
 * while the thread computes the batch between. No other thread takes part. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/comm/config.h"

/* Zeroed except for the first three. */
struct prefetcher {
    struct client *client;
    float *weights; /* NULL if it only fetches rows */
    struct applied_hook hook;

    struct exchange exchange; /* the caller sets its pulls while the courier is not away */
    bool away;
    struct push push;
    struct push *pushes[1];
    uint64_t batch;
};

void prefetcher_close(struct prefetcher *prefetcher);

/* Sets off with the pulls and, unless it is NULL, the mean gradient of a batch, which gets spare
 * memory in return. */
bool prefetcher_send(struct prefetcher *prefetcher, uint64_t batch, struct gradient *gradient,
                     struct error *error);

/* Waits until it is back, if it is away. */
bool prefetcher_await(struct prefetcher *prefetcher, struct error *error);
