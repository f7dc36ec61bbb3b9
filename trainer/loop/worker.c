/* Each worker runs one loop: ask for the next batch's embeddings, compute the present batch on the
 * shared dense weights, and submit its gradient. That goes to the communicator's queue or, where
 * one worker sends directly, out with its next pull.
 *
 * A worker never waits for data, a permit or a pause with a gradient in hand, since a pause lasts
 * until every batch that was begun has been applied. */
#include "trainer/loop/worker.h"

#include <assert.h>
#include <stdlib.h>

#include "common/base/pool.h"
#include "common/model/backend/device.h"
#include "common/model/pass.h"
#include "common/model/pulls.h"
#include "trainer/comm/prefetcher.h"
#include "trainer/loader/data_loader.h"

struct worker {
    struct worker_pool *pool;
    size_t index;
    struct pass pass;
    struct gradient gradient;
    struct prefetcher prefetcher;
    struct batch *next;
    bool has_pulled; /* the next batch's embeddings have been asked for */
};

struct worker_pool {
    struct async *async;
    const struct setup *setup;
    struct data_loader *loader;
    struct pool *threads;
    struct thread thread;
    size_t worker_count;
    struct worker *workers;
    atomic_bool halted;

    pthread_mutex_t lock;     /* guards the next */
    struct batch_place place; /* of the latest batch */
};

/* Takes the next batch, if there is one. If staleness control permits, starts the exchange that
 * pulls its embeddings. A gradient that is held goes out either way. */
static bool prefetch(struct worker *worker, enum loader_wait wait, struct error *error)
{
    struct async *async = worker->pool->async;
    struct prefetcher *prefetcher = &worker->prefetcher;
    enum permit permit = PERMIT_PENDING;
    TRY(prefetcher_await(prefetcher, error));
    if (!worker->next) {
        TRY(data_loader_take(worker->pool->loader, wait, &worker->next, error));
    }
    if (worker->next) {
        TRY(tracker_ask_permit(async->tracker, worker->next->place.number, &permit, error));
    }
    worker->has_pulled = permit != PERMIT_PENDING;
    if (worker->has_pulled) {
        TRY(pulls_add_batch(&prefetcher->exchange.pulls, worker->pass.model, worker->next, error));
    }
    return prefetcher_send(prefetcher, async_refreshes_weights(async, permit), error);
}

/* Waits for a batch and for its permit, and asks for its embeddings. Leaves worker->next NULL at
 * the end of the data. */
static bool await_next_batch(struct worker *worker, struct error *error)
{
    if (!worker->has_pulled) {
        TRY(prefetch(worker, LOADER_IF_READY, error));
    }
    if (!worker->next) {
        TRY(prefetch(worker, LOADER_WAIT, error));
    }
    if (worker->next && !worker->has_pulled) {
        TRY(prefetcher_await(&worker->prefetcher, error));
        TRY(tracker_await_permit(worker->pool->async->tracker, worker->next->place.number, error));
        TRY(prefetch(worker, LOADER_IF_READY, error));
    }
    assert(worker->has_pulled || !worker->next);
    return true;
}

static bool send_held_gradient(struct worker *worker, struct error *error)
{
    TRY(prefetcher_await(&worker->prefetcher, error));
    TRY(prefetcher_send(&worker->prefetcher, false, error));
    return prefetcher_await(&worker->prefetcher, error);
}

/* Waits until nothing holds the batch back. */
static bool begin_batch(struct worker *worker, const struct batch *batch, struct error *error)
{
    struct async *async = worker->pool->async;
    const struct batch_place *place = &batch->place;
    struct in_flight_batch in_flight = {.slice = place->slice,
                                        .epoch = place->epoch,
                                        .round = place->round,
                                        .end_of_epoch = place->end_of_epoch,
                                        .examples = batch->examples,
                                        .bad_lines = bad_lines_in(batch)};
    bool begun;
    TRY(tracker_try_begin(async->tracker, place->number, in_flight, &begun, error));
    if (!begun) {
        TRY(send_held_gradient(worker, error));
        TRY(tracker_begin(async->tracker, place->number, in_flight, error));
    }
    return !async->communicator || communicator_await_fresh(async->communicator, error);
}

/* Computes the batch's gradient, gives the batch back to the loader, and submits the gradient.
 * `version` is that of its embeddings. */
static bool train_batch(struct worker *worker, struct batch *batch, uint64_t version,
                        struct error *error)
{
    struct worker_pool *pool = worker->pool;
    struct async *async = pool->async;
    struct gradient *gradient = &worker->gradient;
    uint64_t number = batch->place.number;
    pthread_mutex_lock(&pool->lock);
    pool->place = number >= pool->place.number ? batch->place : pool->place;
    pthread_mutex_unlock(&pool->lock);

    version = MIN(version, atomic_load(&async->weights->version));
    TRY(pulls_settle_batch(worker->pass.model, batch, error));
    TRY(pass_differentiate(&worker->pass, batch, async->weights->values, gradient, error));
    gradient->version = version;
    progressive_window_add(pool->setup->window, &worker->pass, batch);
    struct loss loss = {
        .examples = gradient->examples, .sum = gradient->loss, .bad_lines = bad_lines_in(batch)};
    data_loader_release(pool->loader, batch);

    TRY(gradient_check(gradient, async->batches_done + number + 1, error));
    TRY(tracker_finish(async->tracker, number, loss, error));
    if (async->communicator) {
        return communicator_submit(async->communicator, worker->index, number, gradient, error);
    }
    prefetcher_hold(&worker->prefetcher, number, gradient);
    return true;
}

static bool run_worker(struct worker *worker, struct error *error)
{
    /* In lockstep, embeddings that were pulled ahead would miss this batch's update. */
    bool pulls_ahead = worker->pool->setup->job->cluster.mode == MODE_ASYNC;
    for (;;) {
        TRY(await_next_batch(worker, error));
        struct batch *batch = worker->next;
        if (!batch) {
            return true;
        }
        worker->next = NULL;
        worker->has_pulled = false;
        TRY(begin_batch(worker, batch, error));
        TRY(prefetcher_await(&worker->prefetcher, error));
        uint64_t version = worker->prefetcher.embeddings_version;
        if (pulls_ahead) {
            TRY(prefetch(worker, LOADER_IF_READY, error));
        }
        TRY(train_batch(worker, batch, version, error));
    }
}

static bool run_thread(void *context, size_t thread, size_t index, struct error *error)
{
    (void)thread;
    struct worker_pool *pool = context;
    bool ok = run_worker(&pool->workers[index], error);
    if (!ok) {
        job_control_fail(&pool->async->session->control, error);
    }
    if (pool->async->communicator) {
        communicator_retire(pool->async->communicator);
    }
    return ok;
}

static void run_pool(void *context)
{
    struct worker_pool *pool = context;
    struct async *async = pool->async;
    const struct training_settings *training = &pool->setup->job->training;
    struct error error;
    if (!pool_run(pool->threads, run_thread, pool, pool->worker_count, &error) ||
        !async_drain(async, &error)) {
        job_control_fail(&async->session->control, &error);
        return;
    }
    bool reached_steps = async->batches_done + worker_pool_place(pool).number + 1 >=
                         setup_batches_allowed(pool->setup);
    tracker_retire(async->tracker, reached_steps || pool->halted ? 0 : training->epochs);
}

static bool open_pool(struct worker_pool *pool, struct error *error)
{
    struct async *async = pool->async;
    const struct job *job = pool->setup->job;
    size_t threads = job->cluster.threads;
    struct data_plan plan = setup_training_plan(pool->setup, &async->session->start.position);
    pool->loader = data_loader_create(&plan, threads, 2 * threads,
                                      job_control_deadline(&async->session->control), error);
    pool->threads = pool_create(threads, error);
    pool->workers = allocate(threads, sizeof(struct worker), error);
    TRY(pool->loader && pool->threads && pool->workers);
    TRY(async_connect(async, job->communicator.sends_directly, error));

    while (pool->worker_count < threads) {
        struct worker *worker = &pool->workers[pool->worker_count];
        *worker = (struct worker){.pool = pool,
                                  .index = pool->worker_count++,
                                  .prefetcher = {.client = client_fork(async->front, error),
                                                 .weights = async->weights,
                                                 .hook = async_applied_hook(async),
                                                 .damps = damps_stale_steps(&job->cluster)}};
        pass_init(&worker->pass, &pool->setup->model, device_backend());
        worker->pass.averages = true;
        TRY(worker->prefetcher.client);
    }
    return thread_start(&pool->thread, "train", run_pool, pool, error);
}

struct worker_pool *worker_pool_start(struct async *async, struct error *error)
{
    struct worker_pool *pool = allocate(1, sizeof *pool, error);
    if (!pool) {
        return NULL;
    }
    *pool = (struct worker_pool){
        .async = async, .setup = &async->session->setup, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!open_pool(pool, error)) {
        worker_pool_destroy(pool);
        return NULL;
    }
    return pool;
}

void worker_pool_destroy(struct worker_pool *pool)
{
    if (!pool) {
        return;
    }
    thread_join(&pool->thread);
    pool_destroy(pool->threads);
    for (size_t i = 0; i < pool->worker_count; i++) {
        struct worker *worker = &pool->workers[i];
        client_destroy(worker->prefetcher.client);
        prefetcher_close(&worker->prefetcher);
        pass_close(&worker->pass);
        gradient_close(&worker->gradient);
    }
    free(pool->workers);
    data_loader_destroy(pool->loader);
    free(pool);
}

struct batch_place worker_pool_place(struct worker_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct batch_place place = pool->place;
    pthread_mutex_unlock(&pool->lock);
    return place;
}

void worker_pool_halt(struct worker_pool *pool)
{
    pool->halted = true;
    data_loader_halt(pool->loader);
}
