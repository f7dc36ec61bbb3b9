/* A caller is one Exchange stream. Its requests are unpacked, checked and answered on whichever
 * server thread is free, outside the service's lock. So is an async push applied.
 *
 * Sync pushes go to the barrier under the lock, and the caller that fills it makes the update, with
 * a pool of threads, and wakes those that wait. A reply then reads the weights of one round without
 * the lock, because the next round cannot end before that reply's trainer has pushed again. */
#include "pserver/parameter_service.h"

#include <assert.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/checkpoint/handler.h"
#include "common/cluster/declaration.h"
#include "common/cluster/pieces.h"
#include "pserver/barrier.h"
#include "pserver/push_sequence.h"
#include "pserver/reply.h"
#include "pserver/workspace.h"

struct caller {
    struct parameter_service *service;
    struct rpc_call *call;
    bool declared;
    bool is_member;                 /* it has named a generation */
    uint64_t assignment;            /* that it works under, if so */
    struct push_sequence *sequence; /* outside sync mode */
    struct request request;
    struct reply reply;

    /* Guarded by the service's lock while the caller waits. */
    bool waiting;
    LIST_ENTRY(caller) link;
    struct round_result result;
    struct error failure;
};

struct parameter_service {
    const struct cluster_settings *cluster;
    struct coordinator_service *coordinator;
    struct spool_pool *pool;
    struct workspaces workspaces;
    /* Async pushes share this, and a save has it alone. Trainers are at rest then, but one that
     * was wrongly taken for dead goes on, so a save goes first. */
    pthread_rwlock_t updating;

    /* Replies share this, and going back to the best model has it alone. */
    pthread_rwlock_t reading;

    pthread_mutex_t lock;
    struct store *_Atomic store; /* NULL until the first declaration */
    struct barrier barrier;      /* with no slices outside sync mode */
    struct spooled_sum sum;
    struct push_sequences sequences;
    struct member *member;
    atomic_uint_fast64_t assignment; /* the latest that a member has declared */
    struct checkpoint_handler handler;
    LIST_HEAD(, caller) waiting;
};

struct parameter_service *parameter_service_create(const struct cluster_settings *cluster,
                                                   const struct saving_settings *saving,
                                                   struct coordinator_service *coordinator,
                                                   struct spool_pool *pool, struct error *error)
{
    struct parameter_service *service = allocate(1, sizeof *service, error);
    if (service) {
        *service = (struct parameter_service){.cluster = cluster,
                                              .coordinator = coordinator,
                                              .pool = pool,
                                              .workspaces.lock = PTHREAD_MUTEX_INITIALIZER,
                                              .updating =
                                                  PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                                              .reading = PTHREAD_RWLOCK_INITIALIZER,
                                              .lock = PTHREAD_MUTEX_INITIALIZER};
        checkpoint_handler_init(
            &service->handler, saving,
            (struct shard){(uint32_t)cluster->server_id, (uint32_t)cluster->endpoints.count});
    }
    return service;
}

void parameter_service_destroy(struct parameter_service *service)
{
    if (service) {
        pool_destroy(service->barrier.adder.pool);
        barrier_close(&service->barrier);
        spooled_sum_close(&service->sum);
        workspaces_close(&service->workspaces);
        checkpoint_handler_close(&service->handler);
        push_sequences_close(&service->sequences);
        store_destroy(service->store);
        free(service);
    }
}

void parameter_service_join(struct parameter_service *service, struct member *member)
{
    pthread_mutex_lock(&service->lock);
    service->member = member;
    pthread_mutex_unlock(&service->lock);
}

/* The caller holds the lock. One of the two has yet to hear the news, so the client tries again. */
static bool check_generation(struct parameter_service *service, uint64_t generation,
                             struct error *error)
{
    if (generation && (!service->member || member_generation(service->member) != generation)) {
        return FAIL(error, STATUS_UNAVAILABLE, "this pserver is of another generation");
    }
    return true;
}

/* Fences off a trainer that the job has gone on without. */
static bool check_assignment(const struct caller *caller, struct error *error)
{
    if (caller->is_member && caller->assignment != caller->service->assignment) {
        return FAIL(error, STATUS_UNAVAILABLE, "the trainers have a new assignment");
    }
    return true;
}

/* The caller holds the lock. With a `failure`, that is what the callers at the barrier get. */
static void wake_waiting(struct parameter_service *service, const struct error *failure)
{
    while (!LIST_EMPTY(&service->waiting)) {
        struct caller *caller = LIST_FIRST(&service->waiting);
        LIST_REMOVE(caller, link);
        caller->waiting = false;
        caller->result = service->barrier.last;
        if (failure) {
            caller->failure = *failure;
        }
        rpc_call_wake(caller->call);
    }
}

/* Likewise. The round that a lost trainer left unfinished is made again, from its first push. */
static bool follow_assignment(struct caller *caller, const Sounder__Declaration *declaration,
                              struct error *error)
{
    struct parameter_service *service = caller->service;
    caller->is_member = declaration->generation != 0;
    caller->assignment = declaration->assignment;
    if (caller->is_member && caller->assignment > service->assignment) {
        service->assignment = caller->assignment;
        barrier_start_over(&service->barrier);
        service->barrier.round = 0;
        wake_waiting(service,
                     &(struct error){STATUS_UNAVAILABLE, "the trainers have a new assignment"});
    }
    return check_assignment(caller, error);
}

static bool check_addressee(const struct cluster_settings *cluster,
                            const Sounder__Declaration *declaration, struct error *error)
{
    TRY(check_same_job(declaration->protocol, declaration->job_name, declaration->servers,
                       cluster->job_name, (uint32_t)cluster->endpoints.count, error));
    if (declaration->server_id != cluster->server_id) {
        return FAIL(error, STATUS_REFUSED,
                    "this is pserver %u, not %u; --endpoints must be in one order everywhere",
                    (unsigned)cluster->server_id, declaration->server_id);
    }
    if (declaration->slices > SLICES_MAX ||
        (declaration->slices == 0) != (declaration->sender != 0)) {
        return FAIL(error, STATUS_INVALID, "a declaration needs either 1 to %d slices or a sender",
                    SLICES_MAX);
    }
    return true;
}

/* Returns the limit that holds here, or 0. */
static uint64_t adopt_memory_limit(struct parameter_service *service, uint64_t declared)
{
    uint64_t own = service->cluster->memory_limit;
    if (own == UNSET && declared != 0) {
        log_warning("only the trainers have --memory-limit; give it to the pservers too, or it "
                    "does not bound their network buffers");
    }
    if (own != UNSET || declared != 0) {
        spool_pool_limit(service->pool, SPOOL_MEMORY_BYTES);
    }
    return own != UNSET ? own : declared;
}

/* The caller holds the lock. */
static bool create_or_match(struct parameter_service *service, const struct schema *schema,
                            uint32_t slices, struct error *error)
{
    if (service->store) {
        TRY(schema_match(&service->store->schema, schema, error));
        if (slices != service->barrier.slices) {
            return FAIL(error, STATUS_REFUSED, "the slice count is %u, but was declared as %u",
                        slices, service->barrier.slices);
        }
        return true;
    }
    if (barrier_init(&service->barrier, slices, error)) {
        struct schema own = *schema;
        own.retention.memory_limit = adopt_memory_limit(service, schema->retention.memory_limit);
        service->store = store_create(&own, service->handler.shard, NULL, error);
    }
    if (!service->store) {
        barrier_close(&service->barrier);
        return false;
    }
    /* Under a memory limit a round goes through one window at a time. */
    if (slices > 0 && !spool_pool_is_limited(service->pool)) {
        service->barrier.adder.shard = service->handler.shard;
        service->barrier.adder.pool = pool_create(service->cluster->server_threads, error);
        return service->barrier.adder.pool != NULL;
    }
    return true;
}

static bool check_alone(const struct caller *caller, const Sounder__Request *piece,
                        struct error *error)
{
    int commands = (piece->declaration != NULL) + (piece->load != NULL) + (piece->order != NULL);
    bool exchanges = piece->push || piece->n_pulls || piece->pull_dense || piece->digest;
    if (commands > 1 || exchanges || caller->request.partial || piece->more) {
        return FAIL(error, STATUS_INVALID,
                    "a declaration, a load or a checkpoint request must be a request of its own");
    }
    return true;
}

static bool acknowledge(struct caller *caller, struct error *error)
{
    Sounder__Reply empty = SOUNDER__REPLY__INIT;
    return rpc_call_send(caller->call, &empty, error);
}

static bool declare(struct caller *caller, const Sounder__Request *piece, struct error *error)
{
    struct parameter_service *service = caller->service;
    struct schema schema;
    TRY(check_addressee(service->cluster, piece->declaration, error));
    if (!declaration_to_schema(piece->declaration, &schema, error)) {
        schema_close(&schema);
        return false;
    }
    pthread_mutex_lock(&service->lock);
    caller->declared = check_generation(service, piece->declaration->generation, error) &&
                       follow_assignment(caller, piece->declaration, error) &&
                       create_or_match(service, &schema, piece->declaration->slices, error);
    if (caller->declared && piece->declaration->sender) {
        caller->sequence =
            push_sequences_find(&service->sequences, piece->declaration->sender, error);
        caller->declared = caller->sequence != NULL;
    }
    pthread_mutex_unlock(&service->lock);
    schema_close(&schema);
    return caller->declared && acknowledge(caller, error);
}

/* Under a memory limit each piece is made only once the one before has left. */
static bool send_pieces(struct caller *caller, struct error *error)
{
    struct parameter_service *service = caller->service;
    do {
        TRY(reply_send_piece(&caller->reply, caller->call, service->store, error));
    } while (caller->reply.more && !spool_pool_is_limited(service->pool));
    if (caller->reply.more) {
        rpc_call_hold_until_sent(caller->call);
    }
    return true;
}

/* Starts the reply, or goes on with it. */
static bool answer(void *state, struct error *error)
{
    struct caller *caller = state;
    struct parameter_service *service = caller->service;
    if (caller->failure.status != STATUS_OK) {
        *error = caller->failure;
        return false;
    }
    if (!caller->reply.more) {
        bool ended_round = caller->request.push_count > 0 && !caller->sequence;
        caller->reply = (struct reply){.request = &caller->request,
                                       .result = ended_round ? &caller->result : NULL,
                                       .piece_bytes = piece_bytes_for(service->cluster),
                                       .version = store_version(service->store)};
    }
    pthread_rwlock_rdlock(&service->reading);
    bool ok = send_pieces(caller, error);
    pthread_rwlock_unlock(&service->reading);
    return ok;
}

/* The caller holds the lock. */
static bool apply_round(struct parameter_service *service, struct error *error)
{
    struct barrier *barrier = &service->barrier;
    struct push *root = &barrier->pushes[0];
    if (root->spooled && !spooled_pushes_add_up(barrier->order, barrier_list_pushes(barrier),
                                                service->store, &service->sum, error)) {
        barrier_start_over(barrier);
        return false;
    }
    const struct gradient *sum = barrier_sum(barrier, &service->store->schema, error);
    TRY(sum);
    bool ok = push_apply(root, gradient_mean(sum), service->store, &service->sum.scratch,
                         barrier->adder.pool, error);
    spooled_gradient_clear(root->spooled);
    return ok;
}

/* The caller holds the lock. */
static bool finish_round(struct parameter_service *service, struct error *error)
{
    bool ok = apply_round(service, error);
    wake_waiting(service, ok ? NULL : error);
    return ok;
}

static bool pass_barrier(struct caller *caller, struct error *error)
{
    struct parameter_service *service = caller->service;
    struct request *request = &caller->request;
    enum barrier_verdict verdict;
    pthread_mutex_lock(&service->lock);
    bool ok = check_assignment(caller, error) &&
              barrier_offer(&service->barrier, request->round, request->pushes, request->push_count,
                            clock_ms(), &verdict, error) &&
              (verdict != BARRIER_FULL || finish_round(service, error));
    bool waits = ok && verdict == BARRIER_WAIT;
    if (waits) {
        assert(!caller->waiting);
        caller->waiting = true;
        LIST_INSERT_HEAD(&service->waiting, caller, link);
        rpc_call_hold(caller->call);
    }
    caller->result = service->barrier.last;
    request_release_pushes(request);
    pthread_mutex_unlock(&service->lock);
    TRY(ok);
    return waits || answer(caller, error);
}

/* In sync mode a checkpoint request touches the weights between two rounds. Only the network puts
 * it after one update and before the next, so this makes that order hold in memory too. */
static void synchronize_with_rounds(struct parameter_service *service)
{
    pthread_mutex_lock(&service->lock);
    pthread_mutex_unlock(&service->lock);
}

static bool run_checkpoint_request(struct caller *caller, const Sounder__Order *request,
                                   struct error *error)
{
    struct checkpoint_reply result = {0};
    struct parameter_service *service = caller->service;
    Sounder__Action action = request->action;
    bool recalls = action == SOUNDER__ACTION__ACTION_RECALL;
    bool exclusive =
        recalls || action == SOUNDER__ACTION__ACTION_CONTINUE ||
        action == SOUNDER__ACTION__ACTION_KEEP || action == SOUNDER__ACTION__ACTION_SNAPSHOT ||
        action == SOUNDER__ACTION__ACTION_WRITE || action == SOUNDER__ACTION__ACTION_CUT ||
        action == SOUNDER__ACTION__ACTION_ESTIMATE || action == SOUNDER__ACTION__ACTION_RESTORE;
    /* The lock may be held by an update that waits for the very save that is polled. */
    bool touches_weights = action != SOUNDER__ACTION__ACTION_POLL;
    if (touches_weights) {
        synchronize_with_rounds(service);
    }
    if (exclusive) {
        pthread_rwlock_wrlock(&service->updating);
    }
    if (recalls) {
        pthread_rwlock_wrlock(&service->reading);
    }
    struct store *store = caller->declared ? service->store : NULL;
    bool ok = checkpoint_handler_run(&service->handler, request, store, &result, error);
    if (recalls) {
        pthread_rwlock_unlock(&service->reading);
    }
    if (exclusive) {
        pthread_rwlock_unlock(&service->updating);
    }
    if (touches_weights) {
        synchronize_with_rounds(service);
    }
    Sounder__Receipt message = SOUNDER__RECEIPT__INIT;
    message.manifest = result.manifest;
    message.files = result.files;
    message.piece = (ProtobufCBinaryData){result.piece.count, (uint8_t *)result.piece.items};
    message.bytes = result.bytes;
    message.delta_bytes = result.delta_bytes;
    message.pending = result.pending;
    message.waited_seconds = result.waited_s;
    message.failure = result.failure;
    Sounder__Reply reply = SOUNDER__REPLY__INIT;
    reply.receipt = &message;
    ok = ok && rpc_call_send(caller->call, &reply, error);
    free(result.manifest);
    free(result.files);
    free(result.piece.items);
    return ok;
}

static bool apply_at_once(struct caller *caller, struct error *error)
{
    struct parameter_service *service = caller->service;
    struct request *request = &caller->request;
    bool ok = true;
    if (request->push_count > 0) {
        struct workspace *workspace = workspace_borrow(&service->workspaces, error);
        TRY(workspace);
        pthread_rwlock_rdlock(&service->updating);
        ok = push_sequence_apply(caller->sequence, request->round, request->pushes, service->store,
                                 &workspace->window, error);
        pthread_rwlock_unlock(&service->updating);
        workspace_return(&service->workspaces, workspace);
        request_release_pushes(request);
    }
    return ok && answer(caller, error);
}

static bool serve(struct caller *caller, struct error *error)
{
    if (caller->sequence) {
        return apply_at_once(caller, error);
    }
    /* A client that has never pushed reads the weights as they are. */
    bool takes_part =
        caller->declared && (caller->request.push_count > 0 || caller->request.round > 0);
    return takes_part ? pass_barrier(caller, error) : answer(caller, error);
}

static bool receive_piece(void *state, const void *message, struct error *error)
{
    struct caller *caller = state;
    const Sounder__Request *piece = message;
    struct parameter_service *service = caller->service;
    if (piece->declaration) {
        TRY(check_alone(caller, piece, error));
        return declare(caller, piece, error);
    }
    TRY(check_assignment(caller, error));
    if ((piece->push || piece->load) && !caller->declared) {
        return FAIL(error, STATUS_REFUSED,
                    "a stream must start with a declaration to push or load");
    }
    if (piece->order) {
        TRY(check_alone(caller, piece, error));
        return run_checkpoint_request(caller, piece->order, error);
    }
    if (piece->load) {
        TRY(check_alone(caller, piece, error));
        TRY(request_load(piece->load, service->store, error));
        return acknowledge(caller, error);
    }
    if (piece->push && (piece->push->scaling != NULL) != (caller->sequence != NULL)) {
        return FAIL(error, STATUS_INVALID,
                    "a push has a scaling outside sync mode, and only there");
    }
    if (!service->store) {
        return FAIL(error, STATUS_REFUSED, "no tables have been declared yet");
    }
    if (piece->push && caller->is_member) {
        member_note_push(service->member);
    }
    if (piece->tally && service->coordinator) {
        TRY(coordinator_service_take_report(service->coordinator, piece->tally, error));
    }
    TRY(request_add(&caller->request, piece, rpc_call_bulk(caller->call, REQUEST_VALUES),
                    service->store, error));
    return caller->request.partial || serve(caller, error);
}

static void check_finished(void *state, struct error *error)
{
    const struct caller *caller = state;
    if (caller->request.partial) {
        error_set(error, STATUS_INVALID, "the stream ended in the middle of a request");
    }
}

static void open_caller(void *state, void *context, struct rpc_call *call)
{
    struct caller *caller = state;
    caller->service = context;
    caller->call = call;
    request_init(&caller->request, caller->service->pool);
}

static void close_caller(void *state)
{
    struct caller *caller = state;
    pthread_mutex_lock(&caller->service->lock);
    if (caller->waiting) {
        LIST_REMOVE(caller, link);
    }
    pthread_mutex_unlock(&caller->service->lock);
    request_close(&caller->request);
}

struct rpc_service parameter_service_hooks(struct parameter_service *service)
{
    return (struct rpc_service){.method = &RPC_EXCHANGE,
                                .context = service,
                                .state_bytes = sizeof(struct caller),
                                .open = open_caller,
                                .receive = receive_piece,
                                .resume = answer,
                                .finish = check_finished,
                                .close = close_caller};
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

void parameter_service_measure(struct parameter_service *service)
{
    if (pthread_rwlock_tryrdlock(&service->reading) == 0) {
        struct store *store = atomic_load(&service->store);
        if (store) {
            store_measure(store);
        }
        pthread_rwlock_unlock(&service->reading);
    }
}
