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

struct note {
    uint64_t topic;
    uint64_t size;
    struct chars content;
};

struct visitor {
    struct evaluation_service *service;
    struct rpc_call *call;
    Sounder__Errand request; /* with no post */
    uint64_t until_ms;
    bool waiting;
    LIST_ENTRY(visitor) link;
};

struct evaluation_service {
    uint64_t generation;
    pthread_mutex_t lock; /* guards the rest, and the visitors that wait */
    struct note notes[TRAINERS_MAX];
    uint64_t bytes;
    LIST_HEAD(, visitor) waiting;
};

struct evaluation_service *evaluation_service_create(uint64_t generation, struct error *error)
{
    struct evaluation_service *service = allocate(1, sizeof *service, error);
    if (service) {
        service->generation = generation;
        pthread_mutex_init(&service->lock, NULL);
    }
    return service;
}

void evaluation_service_destroy(struct evaluation_service *service)
{
    for (size_t i = 0; service && i < TRAINERS_MAX; i++) {
        free(service->notes[i].content.items);
    }
    free(service);
}

/* NULL if the note is not yet what the visitor wants. */
static const struct note *wanted_note(const struct visitor *visitor)
{
    const struct note *note = &visitor->service->notes[visitor->request.trainer];
    bool whole = note->topic && note->content.count == note->size;
    return whole && (note->topic == visitor->request.topic) == !visitor->request.other ? note
                                                                                       : NULL;
}

static void stop_waiting(struct visitor *visitor)
{
    if (visitor->waiting) {
        LIST_REMOVE(visitor, link);
    }
    visitor->waiting = false;
}

static void wake_readers(struct evaluation_service *service)
{
    for (struct visitor *visitor = LIST_FIRST(&service->waiting), *next; visitor; visitor = next) {
        next = LIST_NEXT(visitor, link);
        if (wanted_note(visitor) || clock_ms() >= visitor->until_ms) {
            stop_waiting(visitor);
            rpc_call_wake(visitor->call);
        }
    }
}

void evaluation_service_tick(struct evaluation_service *service)
{
    pthread_mutex_lock(&service->lock);
    wake_readers(service);
    pthread_mutex_unlock(&service->lock);
}

/* A piece that comes again replaces itself. */
static bool post(struct evaluation_service *service, const Sounder__Errand *request,
                 struct error *error)
{
    struct note *note = &service->notes[request->trainer];
    const Sounder__Note *piece = request->post;
    if (request->offset == 0) {
        if (piece->size > MESSAGES_BYTES_MAX - (service->bytes - note->size)) {
            return FAIL(error, STATUS_TOO_LARGE, "the trainers' notes are past the limit of 2 GiB");
        }
        service->bytes += piece->size - note->size;
        free(note->content.items);
        *note = (struct note){piece->topic, piece->size, {0}};
    }
    if (piece->topic != note->topic || request->offset > note->content.count ||
        piece->content.len > note->size - request->offset) {
        return FAIL(error, STATUS_INVALID, "the piece does not fit its note");
    }
    note->content.count = request->offset;
    bool ok = ARRAY_APPEND(&note->content, piece->content.data, piece->content.len, error);
    wake_readers(service);
    return ok;
}

/* The caller holds the lock. */
static bool send_piece(struct visitor *visitor, const struct note *note, struct error *error)
{
    Sounder__Note piece = SOUNDER__NOTE__INIT;
    uint64_t offset = visitor->request.offset;
    if (note && offset < note->size) {
        piece.topic = note->topic;
        piece.size = note->size;
        piece.content = (ProtobufCBinaryData){MIN(note->size - offset, NOTE_PIECE_BYTES),
                                              (uint8_t *)note->content.items + offset};
    }
    return rpc_call_send(visitor->call, &piece, error);
}

static bool answer(void *state, struct error *error)
{
    struct visitor *visitor = state;
    pthread_mutex_lock(&visitor->service->lock);
    bool ok = send_piece(visitor, wanted_note(visitor), error);
    pthread_mutex_unlock(&visitor->service->lock);
    return ok;
}

static bool receive_request(void *state, const void *message, struct error *error)
{
    struct visitor *visitor = state;
    struct evaluation_service *service = visitor->service;
    const Sounder__Errand *request = message;
    if (!request) {
        return true;
    }
    if (request->generation != service->generation) {
        return FAIL(error, STATUS_UNAVAILABLE, "this pserver is of another generation");
    }
    if (request->trainer >= TRAINERS_MAX) {
        return FAIL(error, STATUS_INVALID, "there is no trainer %u", request->trainer);
    }
    bool ok = true;
    pthread_mutex_lock(&service->lock);
    visitor->request = *request;
    if (request->post) {
        ok = post(service, request, error) && send_piece(visitor, NULL, error);
    } else if (wanted_note(visitor) || request->wait_ms == 0) {
        ok = send_piece(visitor, wanted_note(visitor), error);
    } else {
        visitor->until_ms = clock_ms() + request->wait_ms;
        visitor->waiting = true;
        LIST_INSERT_HEAD(&service->waiting, visitor, link);
        rpc_call_hold(visitor->call);
    }
    pthread_mutex_unlock(&service->lock);
    return ok;
}

static void *open_visitor(void *context, struct rpc_call *call, struct error *error)
{
    struct visitor *visitor = allocate(1, sizeof *visitor, error);
    if (visitor) {
        *visitor = (struct visitor){.service = context, .call = call};
    }
    return visitor;
}

static void close_visitor(void *state)
{
    struct visitor *visitor = state;
    pthread_mutex_lock(&visitor->service->lock);
    stop_waiting(visitor);
    pthread_mutex_unlock(&visitor->service->lock);
    free(visitor);
}

struct rpc_service evaluation_service_hooks(struct evaluation_service *service)
{
    return (struct rpc_service){&RPC_VISIT,      service, open_visitor,
                                receive_request, answer,  close_visitor};
}
