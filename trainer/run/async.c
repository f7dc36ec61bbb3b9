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

enum {
    SEND_WAIT_MS = 10
};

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
    struct client *front; /* what the threads talk to */
    struct feed *feed;
    struct communicator *communicator;
    struct pool *pool;
    size_t worker_count;
    struct worker *workers;

    pthread_mutex_t lock; /* guards the next two */
    struct progress *progress;
    struct loss_queue lone_steps;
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

/* A step is made of every trainer's batch of one number. Threads finish theirs in any order. */
static bool report_batch(struct async *async, const struct batch_place *place, struct loss loss,
                         struct error *error)
{
    struct member *member = async->fate->member;
    pthread_mutex_lock(&async->lock);
    async->progress->place = *place;
    bool ok = member ? member_report_batch(member, place->number, loss, error)
                     : loss_queue_add(&async->lone_steps, place->number, loss, error);
    struct loss step;
    while (ok &&
           (member ? member_take_step(member, &step) : loss_queue_pop(&async->lone_steps, &step))) {
        ok = progress_step(async->progress, step, error);
    }
    pthread_mutex_unlock(&async->lock);
    return ok;
}

static bool train_batch(struct async *async, size_t thread, struct error *error)
{
    struct worker *worker = &async->workers[thread];
    struct member *member = async->fate->member;
    struct batch *batch = worker->next;
    struct batch_place place = batch->place;
    worker->next = NULL;
    /* In lockstep, rows that were pulled ahead would miss this batch's update. */
    bool pulls_ahead = async->setup->job->mode == MODE_ASYNC;
    if ((member && !member_await_turn(member, place.number, error)) ||
        !communicator_await_fresh(async->communicator, error) ||
        !client_receive(worker->client, &worker->rows, error) ||
        (pulls_ahead && !take_next(async, worker, FEED_IF_READY, error)) ||
        !pass_differentiate(&worker->pass, batch, communicator_weights(async->communicator),
                            &worker->gradient, error)) {
        return false;
    }
    feed_release(async->feed, batch);
    struct loss loss = {worker->gradient.examples, worker->gradient.loss};
    return gradient_check(&worker->gradient, place.number + 1, error) &&
           report_batch(async, &place, loss, error) &&
           communicator_submit(async->communicator, thread, &worker->gradient, error);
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

static struct client *create_front(const struct setup *setup, struct client *client,
                                   struct error *error)
{
    const struct job *job = setup->job;
    if (job->mode == MODE_GEO) {
        return geo_create(job, &setup->model.schema, client, error);
    }
    return job->mode == MODE_ASYNC && job->fake_rpc
               ? client_create_local(job, &setup->model.schema, client->meter, error)
               : client_fork(client, error);
}

static bool open_async(struct async *async, struct client *client, struct error *error)
{
    const struct setup *setup = async->setup;
    size_t threads = setup->job->threads;
    struct data_plan plan = setup_training_plan(setup, &async->progress->position);
    struct communicator_config config = communicator_config_for(setup->job);
    async->feed = feed_create(&plan, threads, 2 * threads, fate_patience(async->fate), error);
    async->pool = pool_create(threads, error);
    async->workers = allocate(threads, sizeof(struct worker), error);
    async->front = create_front(setup, client, error);
    bool ok = async->feed && async->pool && async->workers && async->front;
    while (ok && async->worker_count < threads) {
        struct worker *worker = &async->workers[async->worker_count++];
        pass_init(&worker->pass, &setup->model);
        worker->pass.averages = true;
        worker->client = client_fork(async->front, error);
        ok = worker->client != NULL;
    }
    async->communicator =
        ok ? communicator_create(&config, &setup->model.schema, async->front, error) : NULL;
    return async->communicator != NULL;
}

static void close_async(struct async *async)
{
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
    loss_queue_close(&async->lone_steps);
}

bool async_train(const struct setup *setup, struct client *client, struct fate *fate,
                 struct progress *progress, struct error *error)
{
    struct async async = {setup, fate, .lock = PTHREAD_MUTEX_INITIALIZER, .progress = progress};
    bool ok = open_async(&async, client, error) &&
              pool_run(async.pool, train_batches, &async, async.worker_count, error) &&
              communicator_drain(async.communicator, error) &&
              (setup->job->mode != MODE_GEO || geo_flush(async.front, error));
    if (!ok) {
        fate_fail(fate, error);
    }
    close_async(&async);
    return ok;
}
