/* The training threads of the async, half-async and geo modes. */
#pragma once

#include "trainer/loop/async.h"

struct worker_pool;

/* Connects `async`, and trains until this trainer's data or steps run out and every gradient has
 * been applied. It then retires the tracker. A thread that fails ends the job, which stops the
 * rest.
 */
struct worker_pool *worker_pool_start(struct async *async, struct error *error);
/* Waits for the threads, so they must have retired or the job have ended. */
void worker_pool_destroy(struct worker_pool *pool);

/* How far the data has been read. */
struct batch_place worker_pool_place(struct worker_pool *pool);

/* The threads take no more batches. */
void worker_pool_halt(struct worker_pool *pool);
