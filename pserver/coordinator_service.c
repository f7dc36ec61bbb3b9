#include "pserver/coordinator_service.h"

#include <pthread.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "pserver/roster.h"

struct attendee {
    struct coordinator_service *service;
    struct rpc_call *call;
    struct visit visit;
    LIST_ENTRY(attendee) link;
};

struct coordinator_service {
    struct event_loop *loop;
    pthread_mutex_t lock;
    struct coordinator coordinator;
    uint64_t announced_version;
    atomic_size_t watchers; /* open streams of sounder status */
    struct view_message view;
    LIST_HEAD(, attendee) attendees;
};

struct coordinator_service *coordinator_service_create(const struct options *options,
                                                       uint64_t generation, struct event_loop *loop,
                                                       struct error *error)
{
    const struct job *job = &options->job;
    struct coordinator_service *service = allocate(1, sizeof *service, error);
    if (service) {
        service->loop = loop;
        pthread_mutex_init(&service->lock, NULL);
        coordinator_init(&service->coordinator, job->job_name, (uint32_t)job->endpoints.count,
                         options_given(options, "trainers") ? (uint32_t)job->trainers : 0,
                         job_timeout_ms(job), generation, clock_ms());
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

static bool send_view(struct attendee *attendee, struct error *error)
{
    struct coordinator_service *service = attendee->service;
    return rpc_call_send(attendee->call,
                         coordinator_view(&service->coordinator, &attendee->visit, &service->view),
                         error);
}

/* A view that cannot be queued is made up for by the answer to the member's next beat. */
static void announce_changes(struct coordinator_service *service)
{
    if (service->announced_version == service->coordinator.version) {
        return;
    }
    service->announced_version = service->coordinator.version;
    struct attendee *attendee;
    LIST_FOREACH (attendee, &service->attendees, link) {
        struct error ignored;
        if (coordinator_admits(&attendee->visit)) {
            send_view(attendee, &ignored);
        }
    }
}

static void *open_attendee(void *context, struct rpc_call *call, struct error *error)
{
    struct coordinator_service *service = context;
    struct attendee *attendee = allocate(1, sizeof *attendee, error);
    if (attendee) {
        *attendee = (struct attendee){.service = service, .call = call};
        pthread_mutex_lock(&service->lock);
        LIST_INSERT_HEAD(&service->attendees, attendee, link);
        pthread_mutex_unlock(&service->lock);
    }
    return attendee;
}

static bool receive_beat(void *state, const void *message, struct error *error)
{
    const Sounder__Beat *beat = message;
    struct attendee *attendee = state;
    struct coordinator_service *service = attendee->service;
    if (!beat) {
        return true;
    }
    pthread_mutex_lock(&service->lock);
    bool ok = coordinator_beat(&service->coordinator, &attendee->visit, beat, clock_ms(), error) &&
              send_view(attendee, error);
    announce_changes(service);
    pthread_mutex_unlock(&service->lock);
    if (!ok) {
        log_warning("turned a process away: %s", error->message);
    } else if (beat->leaving) {
        return FAIL(error, STATUS_OK, "goodbye");
    }
    return ok;
}

static void close_attendee(void *state)
{
    struct attendee *attendee = state;
    struct coordinator_service *service = attendee->service;
    pthread_mutex_lock(&service->lock);
    coordinator_leave(&service->coordinator, &attendee->visit);
    LIST_REMOVE(attendee, link);
    announce_changes(service);
    pthread_mutex_unlock(&service->lock);
    free(attendee);
    event_loop_poke(service->loop);
}

struct rpc_service coordinator_service_hooks(struct coordinator_service *service)
{
    return (struct rpc_service){&RPC_ATTEND,  service, open_attendee,
                                receive_beat, NULL,    close_attendee};
}

static bool describe(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    struct coordinator_service *service = unary->context;
    if (!message) {
        return true;
    }
    pthread_mutex_lock(&service->lock);
    json_t *description = roster_describe(&service->coordinator, clock_ms());
    pthread_mutex_unlock(&service->lock);
    Sounder__Status status = SOUNDER__STATUS__INIT;
    status.json = json_dumps(description, JSON_COMPACT);
    json_decref(description);
    bool ok = status.json ? rpc_call_send(unary->call, &status, error)
                          : FAIL(error, STATUS_FAILED, "out of memory");
    free(status.json);
    return ok;
}

static void *open_watcher(void *context, struct rpc_call *call, struct error *error)
{
    struct rpc_unary *unary = rpc_unary_open(context, call, error);
    ((struct coordinator_service *)context)->watchers += unary != NULL;
    return unary;
}

static void close_watcher(void *state)
{
    ((struct coordinator_service *)((struct rpc_unary *)state)->context)->watchers--;
    free(state);
}

struct rpc_service coordinator_service_status_hooks(struct coordinator_service *service)
{
    return (struct rpc_service){&RPC_STATUS, service, open_watcher, describe, NULL, close_watcher};
}

bool coordinator_service_tick(struct coordinator_service *service, struct stall stall)
{
    pthread_mutex_lock(&service->lock);
    uint64_t now_ms = clock_ms();
    coordinator_tick(&service->coordinator, stall, now_ms);
    announce_changes(service);
    const struct seat *first = service->coordinator.trainers;
    for (enum gauge gauge = 0; first->incarnation && gauge < GAUGES; gauge++) {
        if (GAUGE_NAMES[gauge].of_the_job) {
            gauge_set(gauge, first->gauges[gauge]);
        }
    }
    const struct coordinator *coordinator = &service->coordinator;
    bool awaits_watcher =
        service->watchers > 0 && coordinator->ended && now_ms < coordinator->ended_ms + LINGER_MS;
    bool may_exit = coordinator_may_exit(coordinator, now_ms) && !awaits_watcher;
    pthread_mutex_unlock(&service->lock);
    return may_exit;
}

bool coordinator_service_take_tally(struct coordinator_service *service,
                                    const Sounder__Tally *tally, struct error *error)
{
    pthread_mutex_lock(&service->lock);
    bool ok = coordinator_take_tally(&service->coordinator, tally, error);
    pthread_mutex_unlock(&service->lock);
    return ok;
}
