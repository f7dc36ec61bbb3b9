#include "pserver/coordinator_service.h"

#include <pthread.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "pserver/job_status.h"

struct heartbeat_stream {
    struct coordinator_service *service;
    struct rpc_call *call;
    struct connection connection;
    struct state_version sent;
    LIST_ENTRY(heartbeat_stream) link;
};

struct coordinator_service {
    struct event_loop *loop;
    pthread_mutex_t lock;
    struct coordinator coordinator;
    atomic_size_t watchers; /* open streams of sounder status */
    struct cluster_state_message cluster_state;
    LIST_HEAD(, heartbeat_stream) streams;
};

struct coordinator_service *coordinator_service_create(const struct cluster_settings *cluster,
                                                       uint64_t generation, struct event_loop *loop,
                                                       struct error *error)
{
    struct coordinator_service *service = allocate(1, sizeof *service, error);
    if (service) {
        service->loop = loop;
        pthread_mutex_init(&service->lock, NULL);
        coordinator_init(&service->coordinator, cluster->job_name,
                         (uint32_t)cluster->endpoints.count,
                         cluster->trainers_given ? (uint32_t)cluster->trainers : 0,
                         cluster_timeout_ms(cluster), generation, clock_ms());
    }
    return service;
}

void coordinator_service_destroy(struct coordinator_service *service)
{
    if (service) {
        coordinator_close(&service->coordinator);
        free(service);
    }
}

static bool send_cluster_state(struct heartbeat_stream *stream, struct error *error)
{
    struct coordinator_service *service = stream->service;
    const Sounder__View *state = coordinator_cluster_state(
        &service->coordinator, &stream->connection, &service->cluster_state);
    stream->sent = coordinator_state_version(&service->coordinator, &stream->connection);
    return rpc_call_send(stream->call, state, error);
}

/* A state that cannot be queued is made up for by the answer to the member's next heartbeat. */
static void announce_changes(struct coordinator_service *service)
{
    struct heartbeat_stream *stream;
    LIST_FOREACH (stream, &service->streams, link) {
        struct error ignored;
        struct state_version version =
            coordinator_state_version(&service->coordinator, &stream->connection);
        bool changed =
            version.shared != stream->sent.shared || version.granted != stream->sent.granted;
        if (changed && coordinator_admits(&stream->connection)) {
            send_cluster_state(stream, &ignored);
        }
    }
}

static void open_stream(void *state, void *context, struct rpc_call *call)
{
    struct coordinator_service *service = context;
    struct heartbeat_stream *stream = state;
    *stream = (struct heartbeat_stream){.service = service, .call = call};
    pthread_mutex_lock(&service->lock);
    LIST_INSERT_HEAD(&service->streams, stream, link);
    pthread_mutex_unlock(&service->lock);
}

static bool receive_heartbeat(void *state, const void *message, struct error *error)
{
    const Sounder__Beat *heartbeat = message;
    struct heartbeat_stream *stream = state;
    struct coordinator_service *service = stream->service;
    pthread_mutex_lock(&service->lock);
    bool ok = coordinator_heartbeat(&service->coordinator, &stream->connection, heartbeat,
                                    clock_ms(), error) &&
              send_cluster_state(stream, error);
    announce_changes(service);
    pthread_mutex_unlock(&service->lock);
    if (!ok) {
        log_warning("turned a process away: %s", error->message);
    } else if (heartbeat->leaving) {
        return FAIL(error, STATUS_OK, "goodbye");
    }
    return ok;
}

static void close_stream(void *state)
{
    struct heartbeat_stream *stream = state;
    struct coordinator_service *service = stream->service;
    pthread_mutex_lock(&service->lock);
    coordinator_leave(&service->coordinator, &stream->connection, clock_ms());
    LIST_REMOVE(stream, link);
    announce_changes(service);
    pthread_mutex_unlock(&service->lock);
    event_loop_poke(service->loop);
}

struct rpc_service coordinator_service_hooks(struct coordinator_service *service)
{
    return (struct rpc_service){.method = &RPC_HEARTBEAT,
                                .context = service,
                                .state_bytes = sizeof(struct heartbeat_stream),
                                .open = open_stream,
                                .receive = receive_heartbeat,
                                .close = close_stream};
}

static bool describe(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    struct coordinator_service *service = unary->context;
    (void)message;
    pthread_mutex_lock(&service->lock);
    json_t *description = job_status_describe(&service->coordinator, clock_ms());
    pthread_mutex_unlock(&service->lock);
    Sounder__Status status = SOUNDER__STATUS__INIT;
    status.json = json_dumps(description, JSON_COMPACT);
    json_decref(description);
    bool ok = status.json ? rpc_call_send(unary->call, &status, error)
                          : FAIL(error, STATUS_FAILED, "out of memory");
    free(status.json);
    return ok;
}

static void open_watcher(void *state, void *context, struct rpc_call *call)
{
    rpc_unary_open(state, context, call);
    ((struct coordinator_service *)context)->watchers++;
}

static void close_watcher(void *state)
{
    ((struct coordinator_service *)((struct rpc_unary *)state)->context)->watchers--;
}

struct rpc_service coordinator_service_status_hooks(struct coordinator_service *service)
{
    return (struct rpc_service){.method = &RPC_STATUS,
                                .context = service,
                                .state_bytes = sizeof(struct rpc_unary),
                                .open = open_watcher,
                                .receive = describe,
                                .close = close_watcher};
}

bool coordinator_service_tick(struct coordinator_service *service, struct stall stall)
{
    pthread_mutex_lock(&service->lock);
    uint64_t now_ms = clock_ms();
    struct coordinator *coordinator = &service->coordinator;
    uint64_t assignment = coordinator->ranking.number;
    coordinator_tick(coordinator, stall, now_ms);
    announce_changes(service);
    if (coordinator->ranking.number != assignment) {
        log_warning("%s", coordinator->ranking.reason);
    }
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        if (GAUGE_NAMES[gauge].of_the_job) {
            gauge_set(gauge, job_status_gauge(coordinator, gauge));
        }
    }
    bool awaits_watcher =
        service->watchers > 0 && coordinator->ended && now_ms < coordinator->ended_ms + LINGER_MS;
    bool may_exit = coordinator_may_exit(coordinator, now_ms) && !awaits_watcher;
    pthread_mutex_unlock(&service->lock);
    return may_exit;
}

bool coordinator_service_take_report(struct coordinator_service *service,
                                     const Sounder__Tally *report, struct error *error)
{
    pthread_mutex_lock(&service->lock);
    bool ok = coordinator_take_report(&service->coordinator, report, error);
    pthread_mutex_unlock(&service->lock);
    return ok;
}
