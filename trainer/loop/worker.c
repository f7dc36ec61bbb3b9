#include "trainer/loop/worker.h"

#include "common/model/backend/device.h"
#include "common/model/pulls.h"

void worker_init(struct worker *worker, struct worker_pool *shared, size_t thread,
                 struct prefetcher prefetcher)
{
    *worker = (struct worker){shared, thread, .prefetcher = prefetcher};
    pass_init(&worker->pass, shared->model, device_backend());
    worker->pass.averages = true;
}

void worker_close(struct worker *worker)
{
    pass_close(&worker->pass);
    gradient_close(&worker->gradient);
    prefetcher_close(&worker->prefetcher);
}

/* Sends the courier for the next batch's rows, if there is a batch, and with any gradient. */
static bool fetch(struct worker *worker, enum loader_wait wait, uint64_t number,
                  struct gradient *gradient, struct error *error)
{
    struct prefetcher *prefetcher = &worker->prefetcher;
    TRY(data_loader_take(worker->shared->loader, wait, &worker->fetched, error));
    if (worker->fetched) {
        TRY(pulls_add_batch(&prefetcher->exchange.pulls, worker->shared->model, worker->fetched,
                            error));
    }
    return prefetcher_send(prefetcher, number, gradient, error);
}

static bool await_prefetcher(struct worker *worker, struct error *error)
{
    if (worker->fetched) {
        worker->ready = worker->fetched;
        worker->fetched = NULL;
    }
    return prefetcher_await(&worker->prefetcher, error);
}

static struct in_flight_batch in_flight_of(const struct batch *batch)
{
    const struct batch_place *place = &batch->place;
    return (struct in_flight_batch){
        place->slice,    place->epoch,        place->round, place->end_of_epoch,
        batch->examples, bad_lines_in(batch), false};
}

/* Gives the batch back to the feed. */
static bool differentiate(struct worker *worker, struct batch *batch, const float *weights,
                          struct error *error)
{
    struct worker_pool *shared = worker->shared;
    struct batch_place place = batch->place;
    pthread_mutex_lock(&shared->lock);
    shared->place = place.number >= shared->place.number ? place : shared->place;
    pthread_mutex_unlock(&shared->lock);

    uint64_t bad_lines = bad_lines_in(batch);
    struct gradient *gradient = &worker->gradient;
    TRY(pulls_settle_batch(shared->model, batch, error));
    TRY(pass_differentiate(&worker->pass, batch, weights, gradient, error));
    progressive_window_add(shared->window, &worker->pass, batch);
    data_loader_release(shared->loader, batch);
    TRY(gradient_check(gradient, shared->batches_done + place.number + 1, error));
    return tracker_finish(shared->tracker, place.number,
                          (struct loss){gradient->examples, gradient->loss, .bad_lines = bad_lines},
                          error);
}

static bool train_for_communicator(struct worker *worker, struct error *error)
{
    struct worker_pool *shared = worker->shared;
    struct batch *batch = worker->fetched;
    uint64_t number = batch->place.number;
    /* In lockstep, rows that were pulled ahead would miss this batch's update. */
    bool pulls_ahead = shared->job->cluster.mode == MODE_ASYNC;
    TRY(tracker_begin(shared->tracker, number, in_flight_of(batch), error));
    TRY(communicator_await_fresh(shared->communicator, error));
    TRY(await_prefetcher(worker, error));
    if (pulls_ahead) {
        TRY(fetch(worker, LOADER_IF_READY, 0, NULL, error));
    }
    TRY(differentiate(worker, batch, communicator_weights(shared->communicator), error));
    return communicator_submit(shared->communicator, worker->thread, number, &worker->gradient,
                               error);
}

static bool run_with_communicator(struct worker *worker, struct error *error)
{
    while (worker->fetched || fetch(worker, LOADER_WAIT, 0, NULL, error)) {
        if (!worker->fetched) {
            return true;
        }
        TRY(train_for_communicator(worker, error));
    }
    return false;
}

/* The courier comes back before any long wait, since a pause lasts until its push is settled. */
static bool train_directly(struct worker *worker, struct error *error)
{
    struct progress_tracker *tracker = worker->shared->tracker;
    struct batch *batch = worker->ready;
    uint64_t number = batch->place.number;
    worker->ready = NULL;
    bool begun;
    TRY(tracker_try_begin(tracker, number, in_flight_of(batch), &begun, error));
    if (!begun) {
        TRY(await_prefetcher(worker, error));
        TRY(tracker_begin(tracker, number, in_flight_of(batch), error));
    }
    TRY(differentiate(worker, batch, worker->prefetcher.weights, error));
    TRY(await_prefetcher(worker, error));
    return fetch(worker, LOADER_IF_READY, number, &worker->gradient, error);
}

static bool run_directly(struct worker *worker, struct error *error)
{
    bool ok = true;
    while (ok) {
        if (worker->ready) {
            ok = train_directly(worker, error);
        } else if (worker->prefetcher.away) {
            ok = await_prefetcher(worker, error) &&
                 (!worker->ready || fetch(worker, LOADER_IF_READY, 0, NULL, error));
        } else {
            ok = fetch(worker, LOADER_WAIT, 0, NULL, error);
            if (!worker->fetched) {
                break;
            }
        }
    }
    return ok;
}

bool worker_run(struct worker *worker, struct error *error)
{
    return (worker->shared->communicator ? run_with_communicator : run_directly)(worker, error);
}
