/* Carries the training threads' gradients to the parameters, and keeps their shared dense weights
 * fresh. A failure of any of its threads comes out of the next call that a training thread makes.
 */
#pragma once

#include "trainer/client/client.h"
#include "trainer/comm/config.h"
#include "trainer/comm/hogwild.h"

struct communicator;

/* Pulls the dense weights, and starts the threads. The arguments outlive the communicator. */
struct communicator *communicator_create(const struct communicator_config *config,
                                         const struct schema *schema, struct client *client,
                                         struct applied_hook hook, struct error *error);

/* Drops whatever is still queued. */
void communicator_destroy(struct communicator *communicator);

struct hogwild *communicator_weights(struct communicator *communicator);

/* Waits until the weights are fresh enough to begin a batch on. */
bool communicator_await_fresh(struct communicator *communicator, struct error *error);

/* Queues the mean gradient of a batch, and waits while the queue is full. `gradient` gets spare
 * memory in return. `thread` is the caller's number, and `batch` is for the hook. */
bool communicator_submit(struct communicator *communicator, size_t thread, uint64_t batch,
                         struct gradient *gradient, struct error *error);

/* While it hurries, no merge waits for more batches. */
void communicator_hurry(struct communicator *communicator, bool hurries);

/* Each training thread says so when it has no more batches, for whatever reason. */
void communicator_retire(struct communicator *communicator);

/* Sends what is queued without waiting for more, and waits until all of it has been applied. */
bool communicator_drain(struct communicator *communicator, struct error *error);
