/* Each gRPC event locks its call's `turn`, runs a hook, and then advances the call: it starts
 * whichever of sending, finishing and reading is due. A call is freed by its last event.
 *
 * Lock order: a call's `turn`, a service's own locks, any call's `lock`. */
#include "common/rpc/server.h"

#include <assert.h>
#include <errno.h>
#include <grpc/support/alloc.h>
#include <string.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/rpc/internal.h"

/* gRPC orders the start of a batch before its event, where ThreadSanitizer cannot see it. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define HAND_TO_GRPC(tag) (__tsan_release(tag), (tag))
#define TAKE_FROM_GRPC(tag) (__tsan_acquire(tag), (tag))
#else
#define HAND_TO_GRPC(tag) (tag)
#define TAKE_FROM_GRPC(tag) (tag)
#endif

enum {
    SPARE_THREADS_MAX = 1024,
    JAMMED_MS = 200, /* with every thread in a hook, and none returning */
};

enum event {
    ACCEPTED,
    GREETED,
    RECEIVED,
    SENT,
    WOKEN,
    FINISHED,
    CLOSED,
    EVENTS
};

struct tag {
    struct rpc_call *call;
    enum event event;
};

struct rpc_call {
    struct rpc_server *server;
    struct tag tags[EVENTS];
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array metadata;
    int cancelled;
    TAILQ_ENTRY(rpc_call) link; /* in `open_calls`; the server's monitor guards these three */
    bool is_listed;
    uint64_t opened_ms;

    pthread_mutex_t turn; /* held while a hook runs; guards the next four */
    const struct rpc_service *service;
    void *state; /* NULL before `open` and after `close` */
    grpc_byte_buffer *received;
    const struct decoder *decoder; /* that has unpacked it */

    pthread_mutex_t lock; /* guards the rest */
    unsigned pending;     /* batches whose event is yet to be handled */
    struct outbox outbox;
    bool greeted; /* the initial metadata has been sent */
    bool receiving;
    bool held;
    bool wakes_when_sent;
    bool ending; /* `outcome` goes out after the queued messages */
    bool ended;  /* nothing more can be sent */
    struct error outcome;
};

struct rpc_server {
    grpc_server *server;
    const struct credentials *credentials;
    grpc_completion_queue *queue;
    struct rpc_server_config config;
    struct monitor monitor;
    TAILQ_HEAD(, rpc_call) open_calls; /* the oldest first, without those that have timed out */
    size_t outstanding;                /* calls, accepted or awaited, and the shutdown */
    atomic_uint_fast64_t refusal_second;

    atomic_size_t events_begun;
    atomic_size_t events_ended;
    atomic_size_t spares_running;
    /* The thread that ticks alone uses the next four. */
    size_t last_ended;
    uint64_t moved_ms;
    size_t spare_count; /* started and not yet joined */
    struct thread spares[SPARE_THREADS_MAX];

    size_t thread_count;
    struct thread threads[];
};

static void count_outstanding(struct rpc_server *server, int change)
{
    monitor_enter(&server->monitor);
    server->outstanding += (size_t)change;
    monitor_notify_and_leave(&server->monitor);
}

static void list_call(struct rpc_call *call)
{
    struct rpc_server *server = call->server;
    call->opened_ms = clock_ms();
    monitor_enter(&server->monitor);
    call->is_listed = true;
    TAILQ_INSERT_TAIL(&server->open_calls, call, link);
    monitor_leave(&server->monitor);
}

/* The caller is in the server's monitor. */
static void unlist_call(struct rpc_call *call)
{
    if (call->is_listed) {
        call->is_listed = false;
        TAILQ_REMOVE(&call->server->open_calls, call, link);
    }
}

static void destroy_call(struct rpc_call *call)
{
    monitor_enter(&call->server->monitor);
    unlist_call(call);
    monitor_leave(&call->server->monitor);
    if (call->call) {
        grpc_call_unref(call->call);
    }
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->metadata);
    outbox_close(&call->outbox);
    count_outstanding(call->server, -1);
    free(call);
}

static void await_call(struct rpc_server *server, struct rpc_call *call)
{
    *call = (struct rpc_call){.server = server,
                              .turn = PTHREAD_MUTEX_INITIALIZER,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .pending = 1};
    for (enum event event = 0; event < EVENTS; event++) {
        call->tags[event] = (struct tag){call, event};
    }
    grpc_call_details_init(&call->details);
    grpc_metadata_array_init(&call->metadata);
    count_outstanding(server, 1);
    grpc_server_request_call(server->server, &call->call, &call->details, &call->metadata,
                             server->queue, server->queue, HAND_TO_GRPC(&call->tags[ACCEPTED]));
}

/* The caller holds `lock`. */
static void start(struct rpc_call *call, const grpc_op *ops, size_t count, enum event event)
{
    grpc_call_error failure =
        grpc_call_start_batch(call->call, ops, count, HAND_TO_GRPC(&call->tags[event]), NULL);
    assert(failure == GRPC_CALL_OK);
    call->pending += failure == GRPC_CALL_OK;
}

/* The caller holds `lock`. */
static void send_next(struct rpc_call *call)
{
    grpc_op op;
    if (call->ended) {
        outbox_discard(&call->outbox);
    } else if (outbox_take(&call->outbox, &op)) {
        start(call, &op, 1, SENT);
    }
}

/* Sends the status, and in the same write whatever a unary call has yet to send. The caller holds
 * `lock`. */
static void end_call(struct rpc_call *call, enum status status, const char *message)
{
    grpc_op ops[3];
    size_t count = 0;
    if (!call->greeted) {
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA};
    }
    count += outbox_take(&call->outbox, &ops[count]);
    grpc_slice details = grpc_slice_from_copied_string(message);
    ops[count++] = (grpc_op){.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                             .data.send_status_from_server = {.status = status_to_grpc(status),
                                                              .status_details = &details}};
    call->ended = true;
    start(call, ops, count, FINISHED);
    grpc_slice_unref(details);
}

/* The caller holds `turn` and `lock`. */
static void advance(struct rpc_call *call)
{
    send_next(call);
    if (call->ended || !outbox_is_empty(&call->outbox)) {
        return;
    }
    if (call->wakes_when_sent) {
        call->wakes_when_sent = false;
        start(call, NULL, 0, WOKEN);
    } else if (call->ending) {
        end_call(call, call->outcome.status, call->outcome.message);
    } else if (!call->receiving && !call->held) {
        grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->received}};
        call->receiving = true;
        start(call, &op, 1, RECEIVED);
    }
}

/* Refusals are logged at most once a second, so that a stranger cannot fill the log. */
static bool admit(struct rpc_call *call, struct error *error)
{
    struct span authorization = {0};
    for (size_t i = 0; i < call->metadata.count; i++) {
        const grpc_metadata *entry = &call->metadata.metadata[i];
        if (grpc_slice_str_cmp(entry->key, AUTHORIZATION) == 0) {
            authorization = (struct span){(const char *)GRPC_SLICE_START_PTR(entry->value),
                                          GRPC_SLICE_LENGTH(entry->value)};
        }
    }
    if (credentials_admit(call->server->credentials, authorization, error)) {
        return true;
    }
    const struct rpc_server_config *config = &call->server->config;
    if (config->on_denial) {
        config->on_denial(config->context);
    }
    uint64_t second = 1 + clock_ms() / 1000;
    if (atomic_exchange(&call->server->refusal_second, second) != second) {
        char *peer = grpc_call_get_peer(call->call);
        log_warning("refused a call from %s with %s token", peer,
                    authorization.length ? "a wrong" : "no");
        gpr_free(peer);
    }
    return false;
}

static const struct rpc_service *find_service(const struct rpc_call *call)
{
    const struct rpc_server_config *config = &call->server->config;
    for (size_t i = 0; i < config->service_count; i++) {
        if (grpc_slice_str_cmp(call->details.method, config->services[i].method->path) == 0) {
            return &config->services[i];
        }
    }
    return NULL;
}

static bool open_call(struct rpc_call *call, struct error *error)
{
    struct rpc_server *server = call->server;
    call->service = find_service(call);
    list_call(call);
    pthread_mutex_lock(&call->lock);
    grpc_op greet = {.op = GRPC_OP_SEND_INITIAL_METADATA};
    grpc_op close = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                     .data.recv_close_on_server = {&call->cancelled}};
    if (!call->service || !call->service->is_unary) {
        call->greeted = true;
        start(call, &greet, 1, GREETED);
    }
    start(call, &close, 1, CLOSED);
    pthread_mutex_unlock(&call->lock);

    struct rpc_call *next = allocate(1, sizeof *next, error);
    TRY(next);
    await_call(server, next);
    TRY(admit(call, error));
    if (!call->service) {
        return FAIL(error, STATUS_NO_METHOD, "%s", server->config.no_method);
    }
    call->state = allocate(1, call->service->state_bytes, error);
    TRY(call->state);
    call->service->open(call->state, call->service->context, call);
    return true;
}

/* False once the stream should end, with *error as its status. */
static bool deliver(struct rpc_call *call, struct decoder *decoder, struct error *error)
{
    grpc_byte_buffer *buffer = call->received;
    call->received = NULL;
    if (!buffer && call->service->is_unary) {
        return FAIL(error, STATUS_INVALID, "the call has no request");
    }
    if (!buffer) {
        *error = (struct error){STATUS_OK, ""};
        if (call->state && call->service->finish) {
            call->service->finish(call->state, error);
        }
        return false;
    }
    const struct rpc_method *method = call->service->method;
    const grpc_slice_buffer *slices = &buffer->data.raw.slice_buffer;
    struct rpc_reader packed = {.left = slices->length, .next_buffer = slices->slices};
    const void *message = &packed;
    if (method->request) {
        message = decoder_unpack(decoder, method->request, method->request_bulk, buffer, error);
    }
    if (call->service->is_unary) {
        rpc_call_hold(call);
    }
    call->decoder = decoder;
    bool ok = message && (!call->state || call->service->receive(call->state, message, error));
    grpc_byte_buffer_destroy(buffer);
    return ok;
}

/* The caller holds `turn`. */
static bool run_hook(struct rpc_call *call, enum event event, struct decoder *decoder,
                     struct error *error)
{
    if (event == ACCEPTED) {
        return open_call(call, error);
    }
    if (event == RECEIVED) {
        return deliver(call, decoder, error);
    }
    if (event == WOKEN && call->state) {
        pthread_mutex_lock(&call->lock);
        call->held = false;
        pthread_mutex_unlock(&call->lock);
        return call->service->resume(call->state, error);
    }
    if (event == CLOSED && call->state) {
        if (call->service->close) {
            call->service->close(call->state);
        }
        free(call->state);
        call->state = NULL;
    }
    return true;
}

static void handle_event(struct rpc_call *call, enum event event, bool success,
                         struct decoder *decoder)
{
    if (event == ACCEPTED && !success) {
        destroy_call(call);
        return;
    }
    pthread_mutex_lock(&call->turn);
    struct error error;
    bool goes_on = run_hook(call, event, decoder, &error);

    pthread_mutex_lock(&call->lock);
    if (!goes_on && !call->ending) {
        call->ending = true;
        call->outcome = error;
        text_make_printable(call->outcome.message);
    }
    if (event == SENT || event == FINISHED) {
        outbox_sent(&call->outbox);
    }
    call->receiving &= event != RECEIVED;
    call->ended |= event == CLOSED;
    advance(call);
    bool last = --call->pending == 0;
    pthread_mutex_unlock(&call->lock);
    pthread_mutex_unlock(&call->turn);
    if (last) {
        destroy_call(call);
    }
}

/* False once the queue is shut down. */
static bool serve_next(struct rpc_server *server, gpr_timespec until, struct decoder *decoder)
{
    grpc_event event = grpc_completion_queue_next(server->queue, until, NULL);
    if (event.type != GRPC_OP_COMPLETE) {
        return event.type == GRPC_QUEUE_TIMEOUT;
    }
    const struct tag *tag = TAKE_FROM_GRPC(event.tag);
    if (tag) {
        server->events_begun++;
        handle_event(tag->call, tag->event, event.success, decoder);
        server->events_ended++;
    } else {
        count_outstanding(server, -1);
    }
    return true;
}

static void serve(void *context)
{
    struct decoder decoder = {0};
    while (serve_next(context, gpr_inf_future(GPR_CLOCK_MONOTONIC), &decoder)) {
    }
    decoder_close(&decoder);
}

static size_t busy_threads(struct rpc_server *server)
{
    size_t ended = server->events_ended;
    return server->events_begun - ended;
}

/* It leaves once one of the server's own threads is sure to be free. */
static void serve_as_spare(void *context)
{
    struct rpc_server *server = context;
    struct decoder decoder = {0};
    gpr_timespec pause = gpr_time_from_millis(WAIT_CHECK_MS, GPR_TIMESPAN);
    while (busy_threads(server) >= server->thread_count && serve_next(server, pause, &decoder)) {
    }
    decoder_close(&decoder);
    server->spares_running--;
}

static void join_spares(struct rpc_server *server)
{
    while (server->spare_count > 0) {
        thread_join(&server->spares[--server->spare_count]);
    }
}

/* The spares double, since every trainer may have a request that waits. */
static void lend_spares(struct rpc_server *server)
{
    size_t spares = server->spares_running;
    size_t ended = server->events_ended;
    if (spares == 0) {
        join_spares(server);
    }
    if (ended != server->last_ended || busy_threads(server) < server->thread_count + spares) {
        server->last_ended = ended;
        server->moved_ms = clock_ms();
    }
    if (clock_ms() < server->moved_ms + JAMMED_MS) {
        return;
    }
    size_t wanted = MIN(server->spare_count + MAX(spares, 2), SPARE_THREADS_MAX);
    for (struct error error; server->spare_count < wanted; server->spare_count++) {
        server->spares_running++;
        if (!thread_start(&server->spares[server->spare_count], "spare", serve_as_spare, server,
                          &error)) {
            server->spares_running--;
            return;
        }
    }
}

static void cancel_late_calls(struct rpc_server *server)
{
    uint64_t timeout_ms = server->config.call_timeout_ms;
    uint64_t now_ms = clock_ms();
    monitor_enter(&server->monitor);
    for (struct rpc_call *call; timeout_ms && (call = TAILQ_FIRST(&server->open_calls)) &&
                                now_ms >= call->opened_ms + timeout_ms;) {
        char message[64];
        text_format(message, sizeof message, "the server gives a call %g s",
                    (double)timeout_ms / 1000);
        grpc_call_cancel_with_status(call->call, GRPC_STATUS_DEADLINE_EXCEEDED, message, NULL);
        unlist_call(call);
    }
    monitor_leave(&server->monitor);
}

void rpc_server_tick(struct rpc_server *server)
{
    cancel_late_calls(server);
    lend_spares(server);
}

static grpc_server_credentials *credentials_for_port(const struct credentials *own)
{
    grpc_ssl_pem_key_cert_pair pair = {own->key, own->cert};
    return own->cert ? grpc_ssl_server_credentials_create_ex(
                           own->ca, &pair, 1,
                           GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, NULL)
                     : grpc_insecure_server_credentials_create();
}

/* gRPC does not say why it could not bind, so we try it ourselves. An address that this host lacks,
 * such as localhost's ::1 without IPv6, is passed over if another one works. */
static bool listen_on(grpc_server *server, const struct resolution *addresses,
                      const struct credentials *own, struct error *error)
{
    size_t bound = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        const struct resolved_address *address = &addresses->items[i];
        int cause = address_probe(address);
        grpc_server_credentials *credentials = credentials_for_port(own);
        if (!cause && !grpc_server_add_http2_port(server, address->text, credentials)) {
            cause = EADDRINUSE;
        }
        grpc_server_credentials_release(credentials);
        if (!cause) {
            bound++;
            continue;
        }
        error_set(error, cause == EADDRINUSE ? STATUS_FAILED : STATUS_INVALID,
                  "cannot listen on %s: %s", address->text, strerror(cause));
        if (cause != EADDRNOTAVAIL && cause != EAFNOSUPPORT) {
            return false;
        }
    }
    return bound > 0;
}

static grpc_server *create_server(const struct rpc_server_config *config)
{
    const grpc_arg always[] = {
        integer_argument(GRPC_ARG_ALLOW_REUSEPORT, 0),
        integer_argument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, KEEPALIVE_TIMEOUT_MS),
        integer_argument(GRPC_ARG_ENABLE_CHANNELZ, 0),
        integer_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, (int)config->message_bytes_max),
        integer_argument(GRPC_ARG_MAX_CONCURRENT_STREAMS, (int)config->streams_max),
        integer_argument(GRPC_ARG_KEEPALIVE_TIME_MS, KEEPALIVE_TIME_MS),
        integer_argument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, KEEPALIVE_TIMEOUT_MS),
        integer_argument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
        integer_argument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                         KEEPALIVE_TIME_MS / 2),
    };
    grpc_arg arguments[COUNT_OF(always) + 4];
    memcpy(arguments, always, sizeof always);
    size_t count = COUNT_OF(always);
    if (config->window_bytes) {
        arguments[count++] = integer_argument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
        arguments[count++] =
            integer_argument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, (int)config->window_bytes);
    }
    if (config->idle_timeout_ms) {
        arguments[count++] =
            integer_argument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, (int)config->idle_timeout_ms);
    }
    grpc_resource_quota *quota = NULL;
    if (config->buffered_bytes_max) {
        quota = grpc_resource_quota_create("server");
        grpc_resource_quota_resize(quota, config->buffered_bytes_max);
        arguments[count++] = (grpc_arg){.type = GRPC_ARG_POINTER,
                                        .key = GRPC_ARG_RESOURCE_QUOTA,
                                        .value.pointer = {quota, grpc_resource_quota_arg_vtable()}};
    }
    grpc_server *server = grpc_server_create(&(grpc_channel_args){count, arguments}, NULL);
    if (quota) {
        grpc_resource_quota_unref(quota);
    }
    return server;
}

struct rpc_server *rpc_server_create(const struct resolution *addresses,
                                     const struct credentials *credentials,
                                     const struct rpc_server_config *config, struct error *error)
{
    size_t threads = config->threads;
    struct rpc_server *server =
        allocate(1, sizeof *server + threads * sizeof(struct thread), error);
    if (!server) {
        return NULL;
    }
    *server = (struct rpc_server){.server = create_server(config),
                                  .credentials = credentials,
                                  .queue = grpc_completion_queue_create_for_next(NULL),
                                  .config = *config,
                                  .monitor = MONITOR_INIT,
                                  .thread_count = threads};
    TAILQ_INIT(&server->open_calls);
    grpc_server_register_completion_queue(server->server, server->queue, NULL);
    bool ok = listen_on(server->server, addresses, credentials, error);
    for (size_t i = 0; ok && i < threads; i++) {
        ok = thread_start(&server->threads[i], "serve", serve, server, error);
    }
    struct rpc_call *first = ok ? allocate(1, sizeof *first, error) : NULL;
    if (!first) {
        rpc_server_destroy(server);
        return NULL;
    }
    grpc_server_start(server->server);
    await_call(server, first);
    return server;
}

void rpc_server_drain(struct rpc_server *server, uint64_t timeout_ms)
{
    uint64_t end_ms = clock_ms() + timeout_ms;
    count_outstanding(server, 1);
    grpc_server_shutdown_and_notify(server->server, server->queue, NULL);
    monitor_enter(&server->monitor);
    while (!TAILQ_EMPTY(&server->open_calls) && clock_ms() < end_ms) {
        monitor_wait_for(&server->monitor, WAIT_CHECK_MS);
    }
    monitor_leave(&server->monitor);
}

void rpc_server_destroy(struct rpc_server *server)
{
    if (!server) {
        return;
    }
    count_outstanding(server, 1);
    grpc_server_shutdown_and_notify(server->server, server->queue, NULL);
    grpc_server_cancel_all_calls(server->server);
    monitor_enter(&server->monitor);
    while (server->threads[0].started && server->outstanding > 0) {
        monitor_wait(&server->monitor);
    }
    monitor_leave(&server->monitor);
    grpc_completion_queue_shutdown(server->queue);
    serve(server); /* drains the queue, also if no thread was started */
    for (size_t i = 0; i < server->thread_count; i++) {
        thread_join(&server->threads[i]);
    }
    join_spares(server);
    grpc_server_destroy(server->server);
    grpc_completion_queue_destroy(server->queue);
    free(server);
}

struct rpc_reader rpc_call_bulk(const struct rpc_call *call, uint32_t number)
{
    return call->decoder->bulk[number];
}

bool rpc_call_send(struct rpc_call *call, const void *message, struct error *error)
{
    return rpc_call_send_bulk(call, message, NULL, error);
}

bool rpc_call_send_bulk(struct rpc_call *call, const void *message, const struct rpc_bulk *bulk,
                        struct error *error)
{
    grpc_slice packed;
    TRY(message_pack(&packed, message, bulk, error));
    pthread_mutex_lock(&call->lock);
    bool ok = outbox_add(&call->outbox, packed, error);
    send_next(call);
    pthread_mutex_unlock(&call->lock);
    return ok;
}

bool rpc_call_reply(struct rpc_call *call, const void *message, struct error *error)
{
    grpc_slice packed;
    TRY(message_pack(&packed, message, NULL, error));
    pthread_mutex_lock(&call->lock);
    bool ok = outbox_add(&call->outbox, packed, error);
    if (ok && !call->ended) {
        end_call(call, STATUS_OK, "");
    }
    pthread_mutex_unlock(&call->lock);
    return ok;
}

void rpc_call_fail(struct rpc_call *call, const struct error *error)
{
    struct error printable = *error;
    text_make_printable(printable.message);
    pthread_mutex_lock(&call->lock);
    if (!call->ended) {
        end_call(call, printable.status, printable.message);
    }
    pthread_mutex_unlock(&call->lock);
}

void rpc_call_hold(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->held = true;
    pthread_mutex_unlock(&call->lock);
}

void rpc_call_hold_until_sent(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->held = true;
    call->wakes_when_sent = true;
    pthread_mutex_unlock(&call->lock);
}

/* An empty batch completes at once. */
void rpc_call_wake(struct rpc_call *call)
{
    pthread_mutex_lock(&call->lock);
    start(call, NULL, 0, WOKEN);
    pthread_mutex_unlock(&call->lock);
}

void rpc_unary_open(void *state, void *context, struct rpc_call *call)
{
    *(struct rpc_unary *)state = (struct rpc_unary){context, call};
}
