/* Batches, parsed ahead of the computation on threads of their own. They come out in the dealer's
 * order, and so does an error. Any thread may take and release batches. */
#pragma once

#include "trainer/loader/dealer.h"

struct feed;

/* `held` is the most batches that the consumers hold at once. `patience` outlives the feed. */
struct feed *feed_create(const struct data_plan *plan, size_t threads, size_t held,
                         const struct patience *patience, struct error *error);
void feed_destroy(struct feed *feed);

enum feed_wait {
    FEED_WAIT,
    FEED_IF_READY
};

/* Lends out the next batch. Sets *batch to NULL after the last one, or if it is not ready and the
 * caller will not wait. */
bool feed_take(struct feed *feed, enum feed_wait wait, struct batch **batch, struct error *error);
void feed_release(struct feed *feed, struct batch *batch);

/* Waits a while, and returns whether the next `count` takes would not wait. */
bool feed_await(struct feed *feed, size_t count, uint64_t timeout_ms);

/* From now on there is no next batch. */
void feed_halt(struct feed *feed);
