/* One training thread outside sync mode: it takes a batch, computes its gradient on the shared
 * weights, and has that sent, by the communicator or by a courier of its own. */
#pragma once

#include "common/model/pass.h"
#include "common/options/job.h"
#include "trainer/comm/communicator.h"
#include "trainer/comm/prefetcher.h"
#include "trainer/eval/progressive_window.h"
#include "trainer/loader/data_loader.h"
#include "trainer/loop/progress_tracker.h"

/* What the threads of a trainer share. */
struct worker_pool {
    const struct job *job;
    const struct model *model;
    struct progress_tracker *tracker;
    struct progressive_window *window;
    struct data_loader *loader;
    struct communicator *communicator; /* NULL if the one thread sends directly */
    uint64_t batches_done;             /* before the start */

    pthread_mutex_t lock;     /* guards the next */
    struct batch_place place; /* of the latest batch */
};

struct worker {
    struct worker_pool *shared;
    size_t thread;
    struct pass pass;
    struct gradient gradient;
    struct prefetcher prefetcher; /* beside a communicator, it only fetches rows */
    struct batch *fetched;        /* its rows have been asked for */
    struct batch *ready;          /* they have come */
};

/* The courier's client stays the caller's. */
void worker_init(struct worker *worker, struct worker_pool *shared, size_t thread,
                 struct prefetcher prefetcher);
void worker_close(struct worker *worker);

/* Trains until the feed runs out. */
bool worker_run(struct worker *worker, struct error *error);
