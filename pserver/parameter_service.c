/* A session is one Exchange stream. Its requests are unpacked, checked and answered on whichever
 * server thread is free, outside the service's lock. Under the lock, pushes go to the barrier, and
 * the session that fills it makes the update and wakes those that wait.
 *
 * A reply reads the weights of one round without the lock, because the next round cannot end
 * before that reply's trainer has pushed again. */
#include "pserver/parameter_service.h"

#include <sys/queue.h>

#include "common/cluster/declaration.h"
#include "pserver/barrier.h"
#include "pserver/reply.h"

struct session {
    struct parameter_service *service;
    struct rpc_call *call;
    struct store *store;
    bool declared;
    struct request request;
    struct floats reply_buffer;

    /* Guarded by the service's lock while the session waits. */
    bool waiting;
    LIST_ENTRY(session) link;
    struct round_result result;
    struct error failure;
};

struct parameter_service {
    const struct job *job;
    pthread_mutex_t lock;
    struct store *store; /* NULL until the first declaration */
    struct barrier barrier;
    LIST_HEAD(, session) waiting;
};

struct parameter_service *parameter_service_create(const struct job *job, struct error *error)
{
    struct parameter_service *service = allocate(1, sizeof *service, error);
    if (service) {
        *service = (struct parameter_service){.job = job, .lock = PTHREAD_MUTEX_INITIALIZER};
    }
    return service;
}

void parameter_service_destroy(struct parameter_service *service)
{
    if (service) {
        barrier_close(&service->barrier);
        store_destroy(service->store);
        free(service);
    }
}

static bool check_addressee(const struct job *job, const Sounder__Declaration *declaration,
                            struct error *error)
{
    if (!check_same_job(declaration->protocol, declaration->job_name, declaration->servers,
                        job->job_name, (uint32_t)job->endpoints.count, error)) {
        return false;
    }
    if (declaration->server_id != job->server_id) {
        return FAIL(error, STATUS_REFUSED,
                    "this is pserver %u, not %u; --endpoints must be in one order everywhere",
                    (unsigned)job->server_id, declaration->server_id);
    }
    return (declaration->slices >= 1 && declaration->slices <= SLICES_MAX) ||
           FAIL(error, STATUS_INVALID, "the slice count must be from 1 to %d", SLICES_MAX);
}

/* The caller holds the lock. */
static bool create_or_match(struct parameter_service *service, const struct schema *schema,
                            uint32_t slices, struct error *error)
{
    if (service->store) {
        return schema_match(&service->store->schema, schema, error) &&
               (slices == service->barrier.slices ||
                FAIL(error, STATUS_REFUSED, "the slice count is %u, but was declared as %u", slices,
                     service->barrier.slices));
    }
    struct shard shard = {(uint32_t)service->job->server_id,
                          (uint32_t)service->job->endpoints.count};
    if (barrier_init(&service->barrier, slices, error)) {
        service->store = store_create(schema, shard, error);
    }
    if (!service->store) {
        barrier_close(&service->barrier);
    }
    return service->store != NULL;
}

static bool declare(struct session *session, const Sounder__Request *piece, struct error *error)
{
    if (session->request.partial || piece->more || piece->push || piece->n_pulls ||
        piece->pull_dense || piece->digest) {
        return FAIL(error, STATUS_INVALID, "a declaration must be a request of its own");
    }
    struct parameter_service *service = session->service;
    struct schema schema;
    if (!check_addressee(service->job, piece->declaration, error) ||
        !declaration_to_schema(piece->declaration, &schema, error)) {
        return false;
    }
    pthread_mutex_lock(&service->lock);
    session->declared = create_or_match(service, &schema, piece->declaration->slices, error);
    pthread_mutex_unlock(&service->lock);
    Sounder__Reply empty = SOUNDER__REPLY__INIT;
    return session->declared && rpc_call_send(session->call, &empty, error);
}

static bool find_store(struct session *session, struct error *error)
{
    if (!session->store) {
        pthread_mutex_lock(&session->service->lock);
        session->store = session->service->store;
        pthread_mutex_unlock(&session->service->lock);
    }
    return session->store || FAIL(error, STATUS_REFUSED, "no tables have been declared yet");
}

static bool answer(void *state, struct error *error)
{
    struct session *session = state;
    if (session->failure.status != STATUS_OK) {
        *error = session->failure;
        return false;
    }
    return reply_send(session->call, &session->request, session->store,
                      session->request.push_count ? &session->result : NULL, &session->reply_buffer,
                      error);
}

/* The caller holds the lock. */
static bool finish_round(struct parameter_service *service, struct error *error)
{
    const struct gradient *sum = barrier_sum(&service->barrier, &service->store->schema, error);
    bool ok = sum && store_apply(service->store, sum, error);
    while (!LIST_EMPTY(&service->waiting)) {
        struct session *session = LIST_FIRST(&service->waiting);
        LIST_REMOVE(session, link);
        session->waiting = false;
        session->result = service->barrier.last;
        if (!ok) {
            session->failure = *error;
        }
        rpc_call_wake(session->call);
    }
    return ok;
}

static bool pass_barrier(struct session *session, struct error *error)
{
    struct parameter_service *service = session->service;
    struct request *request = &session->request;
    enum barrier_verdict verdict;
    pthread_mutex_lock(&service->lock);
    bool ok = barrier_offer(&service->barrier, request->round, request->pushes, request->push_count,
                            clock_ms(), &verdict, error) &&
              (verdict != BARRIER_FULL || finish_round(service, error));
    bool waits = ok && verdict == BARRIER_WAIT;
    if (waits) {
        session->waiting = true;
        LIST_INSERT_HEAD(&service->waiting, session, link);
        rpc_call_hold(session->call);
    }
    session->result = service->barrier.last;
    pthread_mutex_unlock(&service->lock);
    return waits || (ok && answer(session, error));
}

static bool receive_piece(void *state, const void *message, struct error *error)
{
    struct session *session = state;
    const Sounder__Request *piece = message;
    if (!piece) {
        return !session->request.partial ||
               FAIL(error, STATUS_INVALID, "the stream ended in the middle of a request");
    }
    if (piece->declaration) {
        return declare(session, piece, error);
    }
    if (piece->push && !session->declared) {
        return FAIL(error, STATUS_REFUSED, "a stream must start with a declaration to push");
    }
    if (!find_store(session, error) ||
        !request_add(&session->request, piece, session->store, error)) {
        return false;
    }
    if (session->request.partial) {
        return true;
    }
    return session->declared ? pass_barrier(session, error) : answer(session, error);
}

static void *open_session(void *context, struct rpc_call *call, struct error *error)
{
    struct session *session = allocate(1, sizeof *session, error);
    if (session) {
        session->service = context;
        session->call = call;
    }
    return session;
}

static void close_session(void *state)
{
    struct session *session = state;
    pthread_mutex_lock(&session->service->lock);
    if (session->waiting) {
        LIST_REMOVE(session, link);
    }
    pthread_mutex_unlock(&session->service->lock);
    request_close(&session->request);
    free(session->reply_buffer.items);
    free(session);
}

struct rpc_service parameter_service_hooks(struct parameter_service *service)
{
    return (struct rpc_service){&RPC_EXCHANGE, service, open_session,
                                receive_piece, answer,  close_session};
}

struct stall parameter_service_stall(struct parameter_service *service)
{
    struct stall stall = {0};
    if (pthread_mutex_trylock(&service->lock) == 0) {
        stall = barrier_stall(&service->barrier);
        pthread_mutex_unlock(&service->lock);
    }
    return stall;
}
