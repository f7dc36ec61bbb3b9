/* The modes differ only in how the communicator is set, and in what it talks to. */
#include "trainer/loop/async.h"

#include "common/base/pool.h"
#include "trainer/comm/geo.h"
#include "trainer/loop/worker.h"

struct async {
    const struct setup *setup;
    struct job_control *control;
    struct worker_pool shared;
    struct client *front; /* what the threads talk to */
    float *weights;       /* where there is no communicator */
    struct pool *pool;
    size_t worker_count;
    struct worker *workers;
    struct thread thread;
    atomic_bool halted;
    pthread_mutex_t settling; /* no batch counts as applied while geo's copy is flushed */
};

static bool train_batches(void *context, size_t pool_worker, size_t thread, struct error *error)
{
    (void)pool_worker;
    struct async *async = context;
    bool ok = worker_run(&async->workers[thread], error);
    if (!ok) {
        job_control_fail(async->control, error);
    }
    if (async->shared.communicator) {
        communicator_retire(async->shared.communicator);
    }
    return ok;
}

static bool is_geo(const struct async *async)
{
    return async->setup->job->cluster.mode == MODE_GEO;
}

static void on_applied(void *context, uint64_t batch)
{
    struct async *async = context;
    pthread_mutex_lock(&async->settling);
    tracker_apply(async->shared.tracker, batch);
    if (!is_geo(async) || geo_is_flushed(async->front)) {
        tracker_settle(async->shared.tracker);
    }
    pthread_mutex_unlock(&async->settling);
}

static bool flush(struct async *async, struct error *error)
{
    pthread_mutex_lock(&async->settling);
    bool ok = !is_geo(async) || geo_flush(async->front, error);
    if (ok) {
        tracker_settle(async->shared.tracker);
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
        (async->shared.communicator && !communicator_drain(async->shared.communicator, &error)) ||
        !flush(async, &error)) {
        job_control_fail(async->control, &error);
        return;
    }
    bool reached_steps =
        async->shared.batches_done + async_place(async).number + 1 >= job->training.steps;
    tracker_retire(async->shared.tracker,
                   reached_steps || async->halted ? 0 : job->training.epochs);
}

static struct client *create_front(const struct async *async, struct client *client,
                                   struct error *error)
{
    const struct setup *setup = async->setup;
    const struct job *job = setup->job;
    if (job->cluster.mode == MODE_GEO) {
        return geo_create(&job->cluster, &job->communicator, &setup->model.schema, client,
                          async->shared.batches_done, error);
    }
    return job->cluster.mode == MODE_ASYNC && job->communicator.fake_rpc
               ? client_create_local(&job->saving, (enum precision)job->model.precision,
                                     &setup->model.schema, client->meter, error)
               : client_fork(client, error);
}

static bool open_sending(struct async *async, struct applied_hook hook, struct error *error)
{
    const struct setup *setup = async->setup;
    if (setup->job->communicator.sends_directly) {
        async->weights = allocate(schema_dense_count(&setup->model.schema), sizeof(float), error);
        return async->weights &&
               client_exchange(async->front, &(struct exchange){.dense = async->weights}, error);
    }
    struct communicator_config config =
        communicator_config_for(&setup->job->cluster, &setup->job->communicator);
    async->shared.communicator =
        communicator_create(&config, &setup->model.schema, async->front, hook, error);
    return async->shared.communicator != NULL;
}

static bool open_async(struct async *async, struct client *client, const struct position *start,
                       struct error *error)
{
    const struct setup *setup = async->setup;
    size_t threads = setup->job->cluster.threads;
    struct data_plan plan = setup_training_plan(setup, start);
    struct applied_hook hook = {on_applied, async};
    async->shared.loader = data_loader_create(&plan, threads, 2 * threads,
                                              job_control_deadline(async->control), error);
    async->pool = pool_create(threads, error);
    async->workers = allocate(threads, sizeof(struct worker), error);
    async->front = create_front(async, client, error);
    bool ok = async->shared.loader && async->pool && async->workers && async->front &&
              open_sending(async, hook, error);
    for (; ok && async->worker_count < threads; async->worker_count++) {
        struct prefetcher prefetcher = {client_fork(async->front, error), async->weights,
                                        .hook = hook};
        worker_init(&async->workers[async->worker_count], &async->shared, async->worker_count,
                    prefetcher);
        ok = prefetcher.client != NULL;
    }
    return ok;
}

void async_destroy(struct async *async)
{
    if (!async) {
        return;
    }
    thread_join(&async->thread);
    pool_destroy(async->pool);
    communicator_destroy(async->shared.communicator);
    for (size_t i = 0; i < async->worker_count; i++) {
        client_destroy(async->workers[i].prefetcher.client);
        worker_close(&async->workers[i]);
    }
    free(async->weights);
    free(async->workers);
    client_destroy(async->front);
    data_loader_destroy(async->shared.loader);
    free(async);
}

struct async *async_start(const struct setup *setup, struct client *client,
                          struct job_control *control, struct progress_tracker *tracker,
                          const struct position *start, double rate_scale, struct error *error)
{
    struct async *async = allocate(1, sizeof *async, error);
    if (!async) {
        return NULL;
    }
    *async = (struct async){setup,
                            control,
                            {setup->job, &setup->model, tracker, setup->window,
                             .batches_done = setup_batches_done(setup, start),
                             .lock = PTHREAD_MUTEX_INITIALIZER},
                            .settling = PTHREAD_MUTEX_INITIALIZER};
    bool ok = open_async(async, client, start, error);
    if (ok) {
        async_steer(async, rate_scale, false);
    }
    if (!ok || !thread_start(&async->thread, "train", train, async, error)) {
        job_control_fail(control, error);
        async_destroy(async);
        return NULL;
    }
    return async;
}

bool async_follow_pause(struct async *async, const struct progress_update *news,
                        struct error *error)
{
    if (async->shared.communicator) {
        communicator_hurry(async->shared.communicator, news->pausing);
    }
    return !news->pausing || !news->drained || flush(async, error);
}

struct batch_place async_place(struct async *async)
{
    pthread_mutex_lock(&async->shared.lock);
    struct batch_place place = async->shared.place;
    pthread_mutex_unlock(&async->shared.lock);
    return place;
}

void async_steer(struct async *async, double rate_scale, bool halts)
{
    if (is_geo(async)) {
        geo_scale_rates(async->front, rate_scale);
    }
    if (halts) {
        async->halted = true;
        data_loader_halt(async->shared.loader);
    }
}
