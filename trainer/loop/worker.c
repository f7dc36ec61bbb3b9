#include "trainer/loop/worker.h"

#include "common/model/backend/device.h"
#include "common/model/pulls.h"

void worker_init(struct worker *worker, struct crew *crew, size_t thread, struct courier courier)
{
    *worker = (struct worker){crew, thread, .courier = courier};
    pass_init(&worker->pass, crew->model, device_backend());
    worker->pass.averages = true;
}

void worker_close(struct worker *worker)
{
    pass_close(&worker->pass);
    gradient_close(&worker->gradient);
    courier_close(&worker->courier);
}

/* Sends the courier for the next batch's rows, if there is a batch, and with any gradient. */
static bool fetch(struct worker *worker, enum feed_wait wait, uint64_t number,
                  struct gradient *gradient, struct error *error)
{
    struct courier *courier = &worker->courier;
    return feed_take(worker->crew->feed, wait, &worker->fetched, error) &&
           (!worker->fetched || pulls_add_batch(&courier->exchange.pulls, worker->crew->model,
                                                worker->fetched, error)) &&
           courier_send(courier, number, gradient, error);
}

static bool await_courier(struct worker *worker, struct error *error)
{
    if (worker->fetched) {
        worker->ready = worker->fetched;
        worker->fetched = NULL;
    }
    return courier_await(&worker->courier, error);
}

static struct flight flight_of(const struct batch *batch)
{
    const struct batch_place *place = &batch->place;
    return (struct flight){place->slice,    place->epoch,        place->round, place->dry,
                           batch->examples, bad_lines_in(batch), false};
}

/* Gives the batch back to the feed. */
static bool differentiate(struct worker *worker, struct batch *batch, const float *weights,
                          struct error *error)
{
    struct crew *crew = worker->crew;
    struct batch_place place = batch->place;
    pthread_mutex_lock(&crew->lock);
    crew->place = place.number >= crew->place.number ? place : crew->place;
    pthread_mutex_unlock(&crew->lock);

    uint64_t bad_lines = bad_lines_in(batch);
    struct gradient *gradient = &worker->gradient;
    if (!pulls_settle_batch(crew->model, batch, error) ||
        !pass_differentiate(&worker->pass, batch, weights, gradient, error)) {
        return false;
    }
    window_add(crew->window, &worker->pass, batch);
    feed_release(crew->feed, batch);
    return gradient_check(gradient, crew->batches_done + place.number + 1, error) &&
           books_finish(crew->books, place.number,
                        (struct loss){gradient->examples, gradient->loss, .bad_lines = bad_lines},
                        error);
}

static bool train_for_communicator(struct worker *worker, struct error *error)
{
    struct crew *crew = worker->crew;
    struct batch *batch = worker->fetched;
    uint64_t number = batch->place.number;
    /* In lockstep, rows that were pulled ahead would miss this batch's update. */
    bool pulls_ahead = crew->job->mode == MODE_ASYNC;
    return books_begin(crew->books, number, flight_of(batch), error) &&
           communicator_await_fresh(crew->communicator, error) && await_courier(worker, error) &&
           (!pulls_ahead || fetch(worker, FEED_IF_READY, 0, NULL, error)) &&
           differentiate(worker, batch, communicator_weights(crew->communicator), error) &&
           communicator_submit(crew->communicator, worker->thread, number, &worker->gradient,
                               error);
}

static bool run_with_communicator(struct worker *worker, struct error *error)
{
    while (worker->fetched || fetch(worker, FEED_WAIT, 0, NULL, error)) {
        if (!worker->fetched) {
            return true;
        }
        if (!train_for_communicator(worker, error)) {
            return false;
        }
    }
    return false;
}

/* The courier comes back before any long wait, since a pause lasts until its push is settled. */
static bool train_directly(struct worker *worker, struct error *error)
{
    struct books *books = worker->crew->books;
    struct batch *batch = worker->ready;
    uint64_t number = batch->place.number;
    worker->ready = NULL;
    bool begun;
    return books_try_begin(books, number, flight_of(batch), &begun, error) &&
           (begun || (await_courier(worker, error) &&
                      books_begin(books, number, flight_of(batch), error))) &&
           differentiate(worker, batch, worker->courier.weights, error) &&
           await_courier(worker, error) &&
           fetch(worker, FEED_IF_READY, number, &worker->gradient, error);
}

static bool run_directly(struct worker *worker, struct error *error)
{
    bool ok = true;
    while (ok) {
        if (worker->ready) {
            ok = train_directly(worker, error);
        } else if (worker->courier.away) {
            ok = await_courier(worker, error) &&
                 (!worker->ready || fetch(worker, FEED_IF_READY, 0, NULL, error));
        } else {
            ok = fetch(worker, FEED_WAIT, 0, NULL, error);
            if (!worker->fetched) {
                break;
            }
        }
    }
    return ok;
}

bool worker_run(struct worker *worker, struct error *error)
{
    return (worker->crew->communicator ? run_with_communicator : run_directly)(worker, error);
}
