/* The training threads of the async, half-async and geo modes. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/loop/progress_tracker.h"
#include "trainer/session/setup.h"

struct async;

/* They train until this trainer's data or steps run out and every gradient has been applied, and
 * then retire the books. A thread that fails ends the job through `fate`, which stops the others.
 */
struct async *async_start(const struct setup *setup, struct client *client,
                          struct job_control *control, struct progress_tracker *tracker,
                          const struct position *start, double rate_scale, struct error *error);
/* Waits for the threads, so they must have retired or the job have ended. */
void async_destroy(struct async *async);

/* In a pause, sees every batch that has been begun to the pservers. */
bool async_follow_pause(struct async *async, const struct progress_update *news,
                        struct error *error);

/* How far the data has been read. */
struct batch_place async_place(struct async *async);

/* Scales the learning rates of geo's copy. With `halts`, the threads take no more batches. */
void async_steer(struct async *async, double rate_scale, bool halts);
