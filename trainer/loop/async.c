#include "trainer/loop/async.h"

#include <stdlib.h>

#include "trainer/comm/geo.h"

bool async_init(struct async *async, struct session *session, struct error *error)
{
    const struct position *start = &session->start.position;
    const struct job *job = session->setup.job;
    *async = (struct async){
        .session = session,
        .tracker = tracker_create(&session->control, session->setup.slices, start,
                                  permit_terms_for(&job->cluster, &job->communicator), error),
        .batches_done = setup_batches_done(&session->setup, start),
        .settling = PTHREAD_MUTEX_INITIALIZER};
    return async->tracker != NULL;
}

void async_close(struct async *async)
{
    communicator_destroy(async->communicator);
    client_destroy(async->front);
    tracker_destroy(async->tracker);
    free(async->own_weights.values);
}

static bool has_geo_copy(const struct async *async)
{
    return async->front && async->session->setup.job->cluster.mode == MODE_GEO;
}

static void on_applied(void *context, uint64_t batch)
{
    struct async *async = context;
    pthread_mutex_lock(&async->settling);
    tracker_apply(async->tracker, batch);
    if (!has_geo_copy(async) || geo_is_flushed(async->front)) {
        tracker_settle(async->tracker);
    }
    pthread_mutex_unlock(&async->settling);
}

struct applied_hook async_applied_hook(struct async *async)
{
    return (struct applied_hook){on_applied, async};
}

/* A step is one batch of a trainer with the usual share of the slices. */
static struct geo_pace pace_of(const struct async *async)
{
    const struct setup *setup = &async->session->setup;
    const struct cluster_settings *cluster = &setup->job->cluster;
    if (setup->assignment.number == 0) {
        return (struct geo_pace){async->batches_done, 1, 1};
    }
    uint64_t own_slices = setup->slices.end - setup->slices.begin;
    return (struct geo_pace){async->batches_done, own_slices * cluster->trainers, cluster->slices};
}

static struct client *create_front(const struct async *async, struct error *error)
{
    const struct job *job = async->session->setup.job;
    const struct schema *schema = &async->session->setup.model.schema;
    struct client *client = async->session->client;
    if (job->cluster.mode == MODE_GEO) {
        return geo_create(&job->communicator, schema, client, pace_of(async), error);
    }
    if (job->cluster.mode == MODE_ASYNC && job->communicator.fake_rpc) {
        return client_create_local(&job->saving, (enum precision)job->model.precision, schema,
                                   client->meter, error);
    }
    return client_fork(client, error);
}

static void follow_window(struct async *async)
{
    if (has_geo_copy(async)) {
        const struct setup *setup = &async->session->setup;
        uint64_t window = tracker_window(async->tracker);
        uint64_t concurrent = setup->job->cluster.staleness_control == STALENESS_CONTROL_NONE
                                  ? setup->job->cluster.trainers
                                  : MIN(window, setup->assignment.rank.count);
        geo_follow_window(async->front, concurrent, window != UINT64_MAX);
    }
}

bool async_connect(struct async *async, bool sends_directly, struct error *error)
{
    const struct job *job = async->session->setup.job;
    const struct schema *schema = &async->session->setup.model.schema;
    async->front = create_front(async, error);
    TRY(async->front);
    follow_window(async);
    async_follow_validator(async);
    if (sends_directly) {
        async->weights = &async->own_weights;
        TRY(hogwild_init(async->weights, schema_dense_count(schema), error));
        struct exchange exchange = {.dense = async->weights->values};
        TRY(client_exchange(async->front, &exchange, error));
        async->weights->version = exchange.version;
        return true;
    }
    struct communicator_config config = communicator_config_for(&job->cluster, &job->communicator);
    async->communicator =
        communicator_create(&config, schema, async->front, async_applied_hook(async), error);
    TRY(async->communicator);
    async->weights = communicator_weights(async->communicator);
    return true;
}

static bool flush_geo_copy(struct async *async, struct error *error)
{
    pthread_mutex_lock(&async->settling);
    bool ok = !has_geo_copy(async) || geo_flush(async->front, error);
    if (ok) {
        tracker_settle(async->tracker);
    }
    pthread_mutex_unlock(&async->settling);
    return ok;
}

bool async_drain(struct async *async, struct error *error)
{
    if (async->communicator) {
        TRY(communicator_drain(async->communicator, error));
    }
    return flush_geo_copy(async, error);
}

bool async_follow_progress(struct async *async, const struct progress_update *update,
                           struct error *error)
{
    if (async->communicator) {
        communicator_hurry(async->communicator, update->hurries);
    }
    follow_window(async);
    return !update->hurries || !update->drained || flush_geo_copy(async, error);
}

bool async_refreshes_weights(const struct async *async, enum permit permit)
{
    const struct job *job = async->session->setup.job;
    bool has_own_interval =
        job->cluster.mode == MODE_ASYNC && job->communicator.pull_interval_given;
    return permit == PERMIT_GRANTED && !has_own_interval;
}

void async_follow_validator(struct async *async)
{
    const struct validator *validator = &async->session->validator;
    if (has_geo_copy(async) && validator->client) {
        geo_scale_rates(async->front, validator->rate_scale);
    }
}
