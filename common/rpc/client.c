/* All the streams share one completion queue, and whichever call waits on it handles the events of
 * every stream. That keeps all of them moving with no thread of their own. A stream is reused only
 * after its last event has come, so an event never meets a later call's state. */
#include "common/rpc/client.h"

#include <assert.h>
#include <pthread.h>

#include <grpc/support/time.h>
#include <poll.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/rpc/internal.h"

enum {
    EAGER_MS = 1000,
    EAGER_RETRY_MS = 5,
    LOOK_UP_MS = 1000 /* how often the name of a server that cannot be reached is looked up */
};

enum event {
    OPENED,
    GREETED,
    SENT,
    RECEIVED,
    ENDED,
    INTERRUPTED,
    EVENTS
};

struct tag {
    struct stream *stream;
    enum event event;
};

struct stream {
    char address[ADDRESS_BYTES];
    bool has_name; /* for a host */
    grpc_channel *channel;
    uint64_t channel_created_ms;
    bool needs_channel;     /* the next call does */
    struct error old_fault; /* why the channel before could not connect, until this one has */
    struct tag tags[EVENTS];
    struct outbox outbox;

    pthread_mutex_t lock; /* guards the next two against rpc_client_interrupt() */
    grpc_call *call;
    unsigned pending; /* batches whose event is yet to come */

    grpc_metadata_array greeting;
    grpc_metadata_array trailers;
    grpc_byte_buffer *received;
    grpc_status_code status;
    grpc_slice details;
    bool connected; /* at some time */
    bool answered;  /* likewise. A server that then denies us is an impostor, or misconfigured, and
                       is waited out. */
    bool receiving;
    bool denied; /* the last call was */
    bool ended;
    bool interrupted;
};

struct rpc_client {
    const struct rpc_method *method;
    const struct credentials *credentials;
    const char *certified_as;
    grpc_metadata authorization;
    grpc_completion_queue *queue;
    struct decoder decoder;
    grpc_byte_buffer *decoded; /* the latest message, whose bulk fields may be read */
    struct rpc_traffic traffic;
    uint64_t created_ms;
    size_t count;
    struct stream streams[];
};

static void create_channel(const struct rpc_client *client, struct stream *stream)
{
    const struct credentials *own = client->credentials;
    const char *certified_as = *own->peer_name ? own->peer_name : client->certified_as;
    grpc_arg arguments[] = {
        integer_argument(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        integer_argument(GRPC_ARG_ENABLE_RETRIES, 0),
        integer_argument(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        integer_argument(GRPC_ARG_ENABLE_CHANNELZ, 0),
        integer_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, RPC_MESSAGE_BYTES_MAX),
        integer_argument(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
        integer_argument(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250),
        integer_argument(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, LOOK_UP_MS),
        integer_argument(GRPC_ARG_KEEPALIVE_TIME_MS, KEEPALIVE_TIME_MS),
        integer_argument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, KEEPALIVE_TIMEOUT_MS),
        integer_argument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
        {GRPC_ARG_STRING, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, {(char *)certified_as}},
    };
    /* With a scheme, a host called "unix" or "xds" stays a host. */
    char target[ADDRESS_BYTES + 8];
    text_format(target, sizeof target, "dns:///%s", stream->address);

    grpc_ssl_pem_key_cert_pair pair = {own->key, own->cert};
    grpc_channel_credentials *credentials =
        own->cert ? grpc_ssl_credentials_create(own->ca, &pair, NULL, NULL)
                  : grpc_insecure_credentials_create();
    stream->channel = grpc_channel_create(
        target, credentials,
        &(grpc_channel_args){COUNT_OF(arguments) - !(own->cert && certified_as), arguments});
    grpc_channel_credentials_release(credentials);
    stream->channel_created_ms = clock_ms();
}

struct rpc_client *rpc_client_create(const struct rpc_method *method, struct rpc_peers peers,
                                     struct error *error)
{
    size_t count = peers.count;
    struct rpc_client *client = allocate(1, sizeof *client + count * sizeof(struct stream), error);
    if (!client) {
        return NULL;
    }
    client->method = method;
    client->credentials = peers.credentials;
    client->certified_as = peers.certified_as;
    if (peers.credentials->authorization) {
        client->authorization = (grpc_metadata){
            .key = grpc_slice_from_static_string(AUTHORIZATION),
            .value = grpc_slice_from_static_string(peers.credentials->authorization)};
    }
    client->created_ms = clock_ms();
    client->queue = grpc_completion_queue_create_for_next(NULL);
    client->count = count;
    for (size_t i = 0; i < count; i++) {
        struct stream *stream = &client->streams[i];
        struct address address;
        text_format(stream->address, sizeof stream->address, "%s", peers.addresses[i]);
        stream->has_name = address_parse(span_of(stream->address), &address, &(struct error){0}) &&
                           address_host_is_name(address.host);
        create_channel(client, stream);
        pthread_mutex_init(&stream->lock, NULL);
        for (enum event event = 0; event < EVENTS; event++) {
            stream->tags[event] = (struct tag){stream, event};
        }
    }
    return client;
}

static void start(struct stream *stream, const grpc_op *ops, size_t count, enum event event)
{
    pthread_mutex_lock(&stream->lock);
    if (stream->call) {
        grpc_call_error failure =
            grpc_call_start_batch(stream->call, ops, count, &stream->tags[event], NULL);
        assert(failure == GRPC_CALL_OK);
        stream->pending += failure == GRPC_CALL_OK;
    }
    pthread_mutex_unlock(&stream->lock);
}

static void start_receiving(struct stream *stream)
{
    grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&stream->received}};
    stream->receiving = true;
    start(stream, &op, 1, RECEIVED);
}

static void start_sending(struct stream *stream)
{
    grpc_op op;
    if (!stream->ended && outbox_take(&stream->outbox, &op)) {
        start(stream, &op, 1, SENT);
    }
}

static void open_stream(struct rpc_client *client, struct stream *stream)
{
    if (stream->needs_channel) {
        grpc_channel_destroy(stream->channel);
        create_channel(client, stream);
        stream->needs_channel = false;
    }
    grpc_call *call =
        grpc_channel_create_call(stream->channel, NULL, GRPC_PROPAGATE_DEFAULTS, client->queue,
                                 grpc_slice_from_static_string(client->method->path), NULL,
                                 gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    pthread_mutex_lock(&stream->lock);
    stream->call = call;
    pthread_mutex_unlock(&stream->lock);
    grpc_metadata_array_init(&stream->greeting);
    grpc_metadata_array_init(&stream->trailers);
    stream->ended = false;

    grpc_op open = {
        .op = GRPC_OP_SEND_INITIAL_METADATA,
        .flags = GRPC_INITIAL_METADATA_WAIT_FOR_READY |
                 GRPC_INITIAL_METADATA_WAIT_FOR_READY_EXPLICITLY_SET,
        .data.send_initial_metadata = {.count = client->credentials->authorization != NULL,
                                       .metadata = &client->authorization}};
    grpc_op greet = {.op = GRPC_OP_RECV_INITIAL_METADATA,
                     .data.recv_initial_metadata = {&stream->greeting}};
    grpc_op end = {
        .op = GRPC_OP_RECV_STATUS_ON_CLIENT,
        .data.recv_status_on_client = {&stream->trailers, &stream->status, &stream->details, NULL}};
    start(stream, &open, 1, OPENED);
    start(stream, &greet, 1, GREETED);
    start(stream, &end, 1, ENDED);
    start_receiving(stream);
}

/* Handles one event of any stream. False if none came before the deadline. */
static bool handle_event(struct rpc_client *client, gpr_timespec deadline)
{
    grpc_event event = grpc_completion_queue_next(client->queue, deadline, NULL);
    if (event.type != GRPC_OP_COMPLETE) {
        return false;
    }
    const struct tag *tag = event.tag;
    struct stream *stream = tag->stream;
    pthread_mutex_lock(&stream->lock);
    stream->pending--;
    pthread_mutex_unlock(&stream->lock);
    if (tag->event == SENT) {
        outbox_sent(&stream->outbox);
        if (!event.success) {
            outbox_discard(&stream->outbox);
        }
        start_sending(stream);
    }
    if (tag->event == OPENED && event.success) {
        stream->connected = true;
        stream->old_fault.status = STATUS_OK;
    }
    stream->receiving &= tag->event != RECEIVED;
    stream->ended |= tag->event == ENDED;
    stream->interrupted |= tag->event == INTERRUPTED;
    return true;
}

static void close_stream(struct rpc_client *client, struct stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    grpc_call *call = stream->call;
    stream->call = NULL;
    pthread_mutex_unlock(&stream->lock);
    if (!call) {
        return;
    }
    outbox_discard(&stream->outbox);
    grpc_call_cancel(call, NULL);
    while (stream->pending > 0) {
        handle_event(client, gpr_inf_future(GPR_CLOCK_MONOTONIC));
    }
    grpc_byte_buffer_destroy(stream->received);
    stream->received = NULL;
    grpc_slice_unref(stream->details);
    grpc_metadata_array_destroy(&stream->greeting);
    grpc_metadata_array_destroy(&stream->trailers);
    grpc_call_unref(call);
}

void rpc_client_destroy(struct rpc_client *client)
{
    if (!client) {
        return;
    }
    for (size_t i = 0; i < client->count; i++) {
        close_stream(client, &client->streams[i]);
        outbox_close(&client->streams[i].outbox);
        grpc_channel_destroy(client->streams[i].channel);
    }
    grpc_completion_queue_shutdown(client->queue);
    handle_event(client, gpr_inf_future(GPR_CLOCK_MONOTONIC));
    grpc_completion_queue_destroy(client->queue);
    decoder_close(&client->decoder);
    grpc_byte_buffer_destroy(client->decoded);
    free(client);
}

bool rpc_client_is_open(const struct rpc_client *client, size_t server)
{
    return client->streams[server].call != NULL;
}

bool rpc_client_send(struct rpc_client *client, size_t server, const void *message,
                     struct error *error)
{
    return rpc_client_send_bulk(client, server, message, NULL, error);
}

bool rpc_client_send_bulk(struct rpc_client *client, size_t server, const void *message,
                          const struct rpc_bulk *bulk, struct error *error)
{
    struct stream *stream = &client->streams[server];
    if (!stream->call) {
        open_stream(client, stream);
    }
    grpc_slice packed;
    TRY(message_pack(&packed, message, bulk, error));
    client->traffic.bytes_sent += GRPC_SLICE_LENGTH(packed);
    TRY(outbox_add(&stream->outbox, packed, error));
    start_sending(stream);
    return true;
}

void rpc_client_flush(struct rpc_client *client)
{
    for (size_t i = 0; i < client->count; i++) {
        while (client->streams[i].outbox.queue.count > 0 &&
               handle_event(client, gpr_inf_past(GPR_CLOCK_MONOTONIC))) {
        }
    }
}

bool rpc_client_is_sending(const struct rpc_client *client, size_t server)
{
    return !outbox_is_empty(&client->streams[server].outbox);
}

static bool take_message(struct rpc_client *client, struct stream *stream, const void **message,
                         struct error *error)
{
    stream->answered = true;
    stream->denied = false;
    client->traffic.bytes_received += grpc_byte_buffer_length(stream->received);
    grpc_byte_buffer_destroy(client->decoded);
    client->decoded = stream->received;
    stream->received = NULL;
    *message = decoder_unpack(&client->decoder, client->method->reply, client->method->reply_bulk,
                              client->decoded, error);
    if (!*message) {
        close_stream(client, stream);
        return false;
    }
    start_receiving(stream);
    return true;
}

struct rpc_reader rpc_client_bulk(const struct rpc_client *client, uint32_t number)
{
    return client->decoder.bulk[number];
}

static bool take_status(struct rpc_client *client, struct stream *stream, struct error *error)
{
    error_set(error, status_from_grpc(stream->status), "%.*s",
              (int)GRPC_SLICE_LENGTH(stream->details),
              (const char *)GRPC_SLICE_START_PTR(stream->details));
    close_stream(client, stream);
    stream->denied = error->status == STATUS_DENIED && stream->answered;
    if (stream->denied) {
        error->status = STATUS_UNAVAILABLE;
        poll(NULL, 0, WAIT_CHECK_MS);
    }
    return false;
}

/* A server that was started with its client is about to listen, and gRPC's shortest back-off is
 * 100 ms. So a new client that has yet to connect tries sooner. */
static uint64_t shorten_first_waits(struct rpc_client *client, struct stream *stream,
                                    uint64_t timeout_ms)
{
    if (stream->connected || clock_ms() >= client->created_ms + EAGER_MS) {
        return timeout_ms;
    }
    grpc_channel_reset_connect_backoff(stream->channel);
    return MIN(timeout_ms, EAGER_RETRY_MS);
}

/* gRPC gives the cause only in words, to a call that does not wait for the server. */
static bool explain(const struct rpc_client *client, const char *details, struct error *error)
{
    static const struct {
        const char *words;
        enum status status;
        const char *cause;
    } CAUSES[] = {
        {"not in peer certificate", STATUS_DENIED,
         "its certificate does not name its host in --endpoints"},
        {"certificate verify failed", STATUS_DENIED,
         "its certificate is not signed by --tls-ca, or has expired"},
        {"wrong version number", STATUS_DENIED, "it does not use TLS"},
        {"DNS resolution failed", STATUS_UNAVAILABLE, "its name does not resolve"},
        {"Connection refused", STATUS_UNAVAILABLE, "nothing listens there"},
        {"No route to host", STATUS_UNAVAILABLE, "its host cannot be reached"},
        {"unreachable", STATUS_UNAVAILABLE, "its host cannot be reached"},
    };
    for (size_t i = 0; i < COUNT_OF(CAUSES); i++) {
        if (strstr(details, CAUSES[i].words)) {
            return FAIL(error, CAUSES[i].status, "%s", CAUSES[i].cause);
        }
    }
    if (strstr(details, "Socket closed") || strstr(details, "reset by peer") ||
        strstr(details, "Broken pipe")) {
        return FAIL(error, STATUS_UNAVAILABLE, "it closes the connection; %s",
                    client->credentials->cert ? "does it use TLS, with the same --tls-ca?"
                                              : "does it need --tls-cert?");
    }
    return true;
}

static bool is_failing(const struct stream *stream)
{
    return grpc_channel_check_connectivity_state(stream->channel, 0) ==
           GRPC_CHANNEL_TRANSIENT_FAILURE;
}

static bool diagnose(struct rpc_client *client, size_t server, struct error *error)
{
    enum {
        DIAGNOSIS_MS = 500
    };
    const struct stream *stream = &client->streams[server];
    if (!is_failing(stream)) {
        if (stream->old_fault.status != STATUS_OK) {
            *error = stream->old_fault;
            return false;
        }
        if (stream->denied) {
            return FAIL(error, STATUS_UNAVAILABLE, "it has another token now");
        }
        return true;
    }
    grpc_completion_queue *queue = grpc_completion_queue_create_for_pluck(NULL);
    gpr_timespec deadline = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                         gpr_time_from_millis(DIAGNOSIS_MS, GPR_TIMESPAN));
    grpc_call *call = grpc_channel_create_call(
        stream->channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue,
        grpc_slice_from_static_string(RPC_HEALTH.path), NULL, deadline, NULL);
    grpc_metadata_array trailers;
    grpc_metadata_array_init(&trailers);
    grpc_status_code status = GRPC_STATUS_UNKNOWN;
    grpc_slice details = grpc_empty_slice();
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA,
         .data.send_initial_metadata = {.count = client->credentials->authorization != NULL,
                                        .metadata = &client->authorization}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&trailers, &status, &details, NULL}},
    };
    if (grpc_call_start_batch(call, ops, COUNT_OF(ops), call, NULL) == GRPC_CALL_OK) {
        grpc_completion_queue_pluck(queue, call, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    }
    char text[ERROR_MESSAGE_BYTES];
    text_format(text, sizeof text, "%.*s", (int)GRPC_SLICE_LENGTH(details),
                (const char *)GRPC_SLICE_START_PTR(details));
    grpc_slice_unref(details);
    grpc_metadata_array_destroy(&trailers);
    grpc_call_unref(call);
    grpc_completion_queue_destroy(queue);
    return status != GRPC_STATUS_UNAVAILABLE || explain(client, text, error);
}

/* After a look-up has failed, gRPC waits ever longer for the next, up to 120 s. No setting changes
 * that, nor does grpc_channel_reset_connect_backoff(). So the stream is given
 * up as if it had broken, and the caller's next one gets a new channel, which looks at once. */
static bool check_look_up(struct rpc_client *client, size_t server, struct error *error)
{
    struct stream *stream = &client->streams[server];
    if (clock_ms() < stream->channel_created_ms + LOOK_UP_MS || !is_failing(stream)) {
        return true;
    }
    struct error fault = {0};
    diagnose(client, server, &fault);
    close_stream(client, stream);
    stream->old_fault = fault;
    stream->needs_channel = true;
    return FAIL(error, STATUS_UNAVAILABLE, "it cannot be reached");
}

bool rpc_client_receive(struct rpc_client *client, size_t server, uint64_t timeout_ms,
                        const void **message, struct error *error)
{
    struct stream *stream = &client->streams[server];
    timeout_ms = shorten_first_waits(client, stream, timeout_ms);
    gpr_timespec deadline = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                         gpr_time_from_millis((int64_t)timeout_ms, GPR_TIMESPAN));
    assert(stream->call);
    *message = NULL;
    do {
        if (!stream->receiving && stream->received) {
            return take_message(client, stream, message, error);
        }
        if (!stream->receiving && stream->ended) {
            return take_status(client, stream, error);
        }
    } while (!stream->interrupted && handle_event(client, deadline));
    stream->interrupted = false;
    return !stream->has_name || check_look_up(client, server, error);
}

bool rpc_client_wait_on(struct rpc_client *client, size_t server, struct wait *wait,
                        const char *whom, struct error *error)
{
    uint64_t now_ms = clock_ms();
    bool speaks =
        now_ms >= wait->next_notice_ms || now_ms >= wait->start_ms + wait->deadline->timeout_ms;
    if (!speaks || diagnose(client, server, error)) {
        return wait_continue(wait, whom, error);
    }
    if (error->status == STATUS_DENIED && !client->streams[server].answered) {
        return FAIL_WITHIN(error, "refused to talk to %s", whom);
    }
    char explained[ERROR_MESSAGE_BYTES];
    text_format(explained, sizeof explained, "%s (%s)", whom, error->message);
    return wait_continue(wait, explained, error);
}

/* An empty batch completes at once. */
void rpc_client_interrupt(struct rpc_client *client, size_t server)
{
    start(&client->streams[server], NULL, 0, INTERRUPTED);
}

struct rpc_traffic rpc_client_traffic(const struct rpc_client *client)
{
    return client->traffic;
}
