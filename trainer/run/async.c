/* Each thread takes a batch, computes its gradient on the shared weights, and hands it to the
 * communicator. The modes differ only in how the communicator is set, and in what it talks to. */
#include "trainer/run/async.h"

#include <pthread.h>

#include "common/base/pool.h"
#include "trainer/comm/communicator.h"
#include "trainer/comm/geo.h"
#include "trainer/data/feed.h"
#include "trainer/model/pass.h"
#include "trainer/run/pulls.h"

struct worker {
    struct client *client;
    struct pass pass;
    struct gradient gradient;
    struct batch *next; /* taken, and its rows asked for */
    struct exchange rows;
};

struct async {
    const struct setup *setup;
    struct fate *fate;
    struct books *books;
    struct client *front; /* what the threads talk to */
    struct feed *feed;
    struct communicator *communicator;
    struct pool *pool;
    size_t worker_count;
    struct worker *workers;

    struct thread thread;
    uint64_t batches_done; /* before the start */

    pthread_mutex_t settling; /* no batch counts as applied while geo's copy is flushed */
    pthread_mutex_t lock;     /* guards the next */
    struct batch_place place;
};

/* Takes the thread's next batch, if it has none and there is one, and asks for its rows. */
static bool take_next(struct async *async, struct worker *worker, enum feed_wait wait,
                      struct error *error)
{
    if (worker->next) {
        return true;
    }
    worker->rows.pulls.count = 0;
    return feed_take(async->feed, wait, &worker->next, error) &&
           (!worker->next ||
            (pulls_add_batch(&worker->rows.pulls, &async->setup->model, worker->next, error) &&
             client_send(worker->client, &worker->rows, error)));
}

static bool train_batch(struct async *async, size_t thread, struct error *error)
{
    struct worker *worker = &async->workers[thread];

    struct batch *batch = worker->next;
    struct batch_place place = batch->place;
    struct flight flight = {place.slice, place.epoch,     place.round,
                            place.dry,   batch->examples, false};
    worker->next = NULL;
    pthread_mutex_lock(&async->lock);
    async->place = place.number >= async->place.number ? place : async->place;
    pthread_mutex_unlock(&async->lock);
    /* In lockstep, rows that were pulled ahead would miss this batch's update. */
    bool pulls_ahead = async->setup->job->mode == MODE_ASYNC;
    if (!books_begin(async->books, place.number, flight, error) ||
        !communicator_await_fresh(async->communicator, error) ||
        !client_receive(worker->client, &worker->rows, error) ||
        (pulls_ahead && !take_next(async, worker, FEED_IF_READY, error)) ||
        !pass_differentiate(&worker->pass, batch, communicator_weights(async->communicator),
                            &worker->gradient, error)) {
        return false;
    }
    feed_release(async->feed, batch);
    struct loss loss = {worker->gradient.examples, worker->gradient.loss};
    return gradient_check(&worker->gradient, async->batches_done + place.number + 1, error) &&
           books_finish(async->books, place.number, loss, error) &&
           communicator_submit(async->communicator, thread, place.number, &worker->gradient, error);
}

static bool train_batches(void *context, size_t pool_worker, size_t thread, struct error *error)
{
    (void)pool_worker;
    struct async *async = context;
    struct worker *worker = &async->workers[thread];
    bool ok = take_next(async, worker, FEED_WAIT, error);
    while (ok && worker->next) {
        ok = train_batch(async, thread, error) && take_next(async, worker, FEED_WAIT, error);
    }
    if (!ok) {
        fate_fail(async->fate, error);
    }
    communicator_retire(async->communicator);
    return ok;
}

static bool is_geo(const struct async *async)
{
    return async->setup->job->mode == MODE_GEO;
}

static void on_applied(void *context, uint64_t batch)
{
    struct async *async = context;
    pthread_mutex_lock(&async->settling);
    books_apply(async->books, batch);
    if (!is_geo(async) || geo_is_flushed(async->front)) {
        books_settle(async->books);
    }
    pthread_mutex_unlock(&async->settling);
}

static bool flush(struct async *async, struct error *error)
{
    pthread_mutex_lock(&async->settling);
    bool ok = !is_geo(async) || geo_flush(async->front, error);
    if (ok) {
        books_settle(async->books);
    }
    pthread_mutex_unlock(&async->settling);
    return ok;
}

static void train(void *context)
{
    struct async *async = context;
    const struct job *job = async->setup->job;
    struct error error;
    if (!pool_run(async->pool, train_batches, async, async->worker_count, &error) ||
        !communicator_drain(async->communicator, &error) || !flush(async, &error)) {
        fate_fail(async->fate, &error);
        return;
    }
    bool reached_steps = async->batches_done + async_place(async).number + 1 >= job->steps;
    books_retire(async->books, reached_steps ? 0 : job->epochs);
}

static struct client *create_front(const struct async *async, struct client *client,
                                   struct error *error)
{
    const struct setup *setup = async->setup;
    const struct job *job = setup->job;
    if (job->mode == MODE_GEO) {
        return geo_create(job, &setup->model.schema, client, async->batches_done, error);
    }
    return job->mode == MODE_ASYNC && job->fake_rpc
               ? client_create_local(job, &setup->model.schema, client->meter, error)
               : client_fork(client, error);
}

static bool open_async(struct async *async, struct client *client, const struct position *start,
                       struct error *error)
{
    const struct setup *setup = async->setup;
    size_t threads = setup->job->threads;
    struct data_plan plan = setup_training_plan(setup, start);
    struct communicator_config config = communicator_config_for(setup->job);
    async->feed = feed_create(&plan, threads, 2 * threads, fate_patience(async->fate), error);
    async->pool = pool_create(threads, error);
    async->workers = allocate(threads, sizeof(struct worker), error);
    async->front = create_front(async, client, error);
    bool ok = async->feed && async->pool && async->workers && async->front;
    while (ok && async->worker_count < threads) {
        struct worker *worker = &async->workers[async->worker_count++];
        pass_init(&worker->pass, &setup->model);
        worker->pass.averages = true;
        worker->client = client_fork(async->front, error);
        ok = worker->client != NULL;
    }
    async->communicator = ok ? communicator_create(&config, &setup->model.schema, async->front,
                                                   (struct applied_hook){on_applied, async}, error)
                             : NULL;
    return async->communicator != NULL;
}

void async_destroy(struct async *async)
{
    if (!async) {
        return;
    }
    thread_join(&async->thread);
    pool_destroy(async->pool);
    communicator_destroy(async->communicator);
    for (size_t i = 0; i < async->worker_count; i++) {
        struct worker *worker = &async->workers[i];
        client_destroy(worker->client);
        pass_close(&worker->pass);
        gradient_close(&worker->gradient);
        free(worker->rows.pulls.items);
    }
    free(async->workers);
    client_destroy(async->front);
    feed_destroy(async->feed);
    free(async);
}

struct async *async_start(const struct setup *setup, struct client *client, struct fate *fate,
                          struct books *books, const struct position *start, struct error *error)
{
    struct async *async = allocate(1, sizeof *async, error);
    if (!async) {
        return NULL;
    }
    *async = (struct async){setup,
                            fate,
                            books,
                            .batches_done = setup_batches_done(setup, start),
                            .settling = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!open_async(async, client, start, error) ||
        !thread_start(&async->thread, "train", train, async, error)) {
        fate_fail(fate, error);
        async_destroy(async);
        return NULL;
    }
    return async;
}

bool async_follow_pause(struct async *async, const struct books_news *news, struct error *error)
{
    communicator_hurry(async->communicator, news->pausing);
    return !news->pausing || !news->drained || flush(async, error);
}

struct batch_place async_place(struct async *async)
{
    pthread_mutex_lock(&async->lock);
    struct batch_place place = async->place;
    pthread_mutex_unlock(&async->lock);
    return place;
}
