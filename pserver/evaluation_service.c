#include "pserver/evaluation_service.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/limits.h"
#include "proto/sounder.pb-c.h"

#define MESSAGES_BYTES_MAX ((uint64_t)2 << 30)

struct mailbox {
    uint64_t topic;
    uint64_t size;
    struct spool content;
};

struct caller {
    struct evaluation_service *service;
    struct rpc_call *call;
    Sounder__Errand request; /* with no post */
    uint64_t until_ms;
    bool waiting;
    LIST_ENTRY(caller) link;
};

struct evaluation_service {
    uint64_t generation;
    size_t piece_bytes;
    pthread_mutex_t lock; /* guards the rest, and the callers that wait */
    struct mailbox mailboxes[TRAINERS_MAX];
    uint64_t bytes;
    uint64_t assignment; /* the latest that a request has named */
    LIST_HEAD(, caller) waiting;
};

struct evaluation_service *evaluation_service_create(uint64_t generation, struct spool_pool *pool,
                                                     size_t piece_bytes, struct error *error)
{
    struct evaluation_service *service = allocate(1, sizeof *service, error);
    if (service) {
        service->generation = generation;
        service->piece_bytes = piece_bytes;
        pthread_mutex_init(&service->lock, NULL);
        for (size_t i = 0; i < TRAINERS_MAX; i++) {
            service->mailboxes[i].content = (struct spool){.pool = pool, .is_cold = true};
        }
    }
    return service;
}

void evaluation_service_destroy(struct evaluation_service *service)
{
    for (size_t i = 0; service && i < TRAINERS_MAX; i++) {
        spool_close(&service->mailboxes[i].content);
    }
    free(service);
}

/* NULL if the mailbox does not yet hold what the caller wants. */
static const struct mailbox *wanted_mailbox(const struct caller *caller)
{
    const struct mailbox *mailbox = &caller->service->mailboxes[caller->request.trainer];
    bool whole = mailbox->topic && mailbox->content.bytes == mailbox->size;
    bool on_topic = mailbox->topic == caller->request.topic;
    return whole && on_topic == !caller->request.other ? mailbox : NULL;
}

static void stop_waiting(struct caller *caller)
{
    if (caller->waiting) {
        LIST_REMOVE(caller, link);
    }
    caller->waiting = false;
}

static void wake_readers(struct evaluation_service *service)
{
    for (struct caller *caller = LIST_FIRST(&service->waiting), *next; caller; caller = next) {
        next = LIST_NEXT(caller, link);
        if (wanted_mailbox(caller) || clock_ms() >= caller->until_ms) {
            stop_waiting(caller);
            rpc_call_wake(caller->call);
        }
    }
}

/* It does not wait for the lock, whose holder may be waiting for a disk. */
void evaluation_service_tick(struct evaluation_service *service)
{
    if (pthread_mutex_trylock(&service->lock) == 0) {
        wake_readers(service);
        pthread_mutex_unlock(&service->lock);
    }
}

/* A piece that comes again replaces itself. */
static bool post(struct evaluation_service *service, const Sounder__Errand *request,
                 struct error *error)
{
    struct mailbox *mailbox = &service->mailboxes[request->trainer];
    const Sounder__Note *piece = request->post;
    if (request->offset == 0) {
        if (piece->size > MESSAGES_BYTES_MAX - (service->bytes - mailbox->size)) {
            return FAIL(error, STATUS_TOO_LARGE,
                        "the trainers' evaluation messages are past the limit of 2 GiB");
        }
        service->bytes += piece->size - mailbox->size;
        mailbox->topic = piece->topic;
        mailbox->size = piece->size;
        spool_truncate(&mailbox->content, 0);
    }
    if (piece->topic != mailbox->topic || request->offset > mailbox->content.bytes ||
        piece->content.len > mailbox->size - request->offset) {
        return FAIL(error, STATUS_INVALID, "the piece does not fit its message");
    }
    spool_truncate(&mailbox->content, request->offset);
    bool ok = spool_append(&mailbox->content, piece->content.data, piece->content.len, error);
    wake_readers(service);
    return ok;
}

/* The caller holds the lock. */
static bool send_piece(struct caller *caller, const struct mailbox *mailbox, struct error *error)
{
    Sounder__Note piece = SOUNDER__NOTE__INIT;
    uint64_t offset = caller->request.offset;
    if (!mailbox || offset >= mailbox->size) {
        return rpc_call_send(caller->call, &piece, error);
    }
    piece.topic = mailbox->topic;
    piece.size = mailbox->size;
    piece.content.len = MIN(mailbox->size - offset, caller->service->piece_bytes);
    piece.content.data = allocate(piece.content.len, 1, error);
    TRY(piece.content.data);
    bool ok = spool_read(&mailbox->content, offset, piece.content.data, piece.content.len, error) &&
              rpc_call_send(caller->call, &piece, error);
    free(piece.content.data);
    return ok;
}

static bool answer(void *state, struct error *error)
{
    struct caller *caller = state;
    pthread_mutex_lock(&caller->service->lock);
    bool ok = send_piece(caller, wanted_mailbox(caller), error);
    pthread_mutex_unlock(&caller->service->lock);
    return ok;
}

static bool receive_request(void *state, const void *message, struct error *error)
{
    struct caller *caller = state;
    struct evaluation_service *service = caller->service;
    const Sounder__Errand *request = message;
    if (request->generation != service->generation) {
        return FAIL(error, STATUS_UNAVAILABLE, "this pserver is of another generation");
    }
    if (request->trainer >= TRAINERS_MAX) {
        return FAIL(error, STATUS_INVALID, "there is no trainer %u", request->trainer);
    }
    bool ok = true;
    pthread_mutex_lock(&service->lock);
    caller->request = *request;
    service->assignment = MAX(service->assignment, request->assignment);
    if (request->assignment < service->assignment) {
        ok = FAIL(error, STATUS_UNAVAILABLE, "the trainers have a new assignment");
    } else if (request->post) {
        ok = post(service, request, error) && send_piece(caller, NULL, error);
    } else if (wanted_mailbox(caller) || request->wait_ms == 0) {
        ok = send_piece(caller, wanted_mailbox(caller), error);
    } else {
        caller->until_ms = clock_ms() + request->wait_ms;
        caller->waiting = true;
        LIST_INSERT_HEAD(&service->waiting, caller, link);
        rpc_call_hold(caller->call);
    }
    pthread_mutex_unlock(&service->lock);
    return ok;
}

static void open_caller(void *state, void *context, struct rpc_call *call)
{
    *(struct caller *)state = (struct caller){.service = context, .call = call};
}

static void close_caller(void *state)
{
    struct caller *caller = state;
    pthread_mutex_lock(&caller->service->lock);
    stop_waiting(caller);
    pthread_mutex_unlock(&caller->service->lock);
}

struct rpc_service evaluation_service_hooks(struct evaluation_service *service)
{
    return (struct rpc_service){.method = &RPC_EVALUATION,
                                .context = service,
                                .state_bytes = sizeof(struct caller),
                                .open = open_caller,
                                .receive = receive_request,
                                .resume = answer,
                                .close = close_caller};
}
