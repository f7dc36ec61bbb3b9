/* libmicrohttpd calls http_exchange_on_request() once with the headers, once for each piece of the
 * body, and once at its end. An inference request's connection is then suspended, and the exchange
 * belongs to a scoring thread, which reads the body, scores it and writes the reply. When the
 * connection is resumed there is one more call, which sends that. */
#include "serving/server/http_exchange.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "serving/server/http_routes.h"
#include "serving/server/http_upload.h"

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"

enum {
    WARNING_MS = 10000
};

struct exchange {
    struct inference_job job; /* first, so that a job's address is its exchange's */
    struct http_exchanges *shared;
    struct MHD_Connection *connection;
    struct http_client *client;
    double began_s;
    struct http_route route;
    struct upload upload;
    struct http_body body;
    struct http_request request;
    struct http_reply reply; /* once it has a status, the rest of the body is discarded */
    struct exchange *next_scored;
};

/* ---- Connections ---- */

/* As with gRPC, the handshake fails without a client's certificate under --tls-ca. */
static void demand_certificate(struct MHD_Connection *connection)
{
    static unsigned char client_purpose[] = GNUTLS_KP_TLS_WWW_CLIENT;
    static gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, client_purpose, 0};
    gnutls_session_t session =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
    gnutls_session_set_verify_cert2(session, &purpose, 1, 0);
}

void http_exchange_on_connection(void *context, struct MHD_Connection *connection, void **state,
                                 enum MHD_ConnectionNotificationCode event)
{
    struct http_exchanges *shared = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (*state) {
            http_clients_remove(&shared->clients, *state);
            free(*state);
        }
        return;
    }
    if (shared->credentials->cert) {
        demand_certificate(connection);
    }
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *state = malloc(sizeof(struct http_client));
    if (*state) {
        http_clients_add(&shared->clients, *state, fd);
    } else {
        shutdown(fd, SHUT_RDWR);
    }
}

/* ---- Headers ---- */

/* Empty if there is none. */
static struct span header(const struct exchange *exchange, const char *name)
{
    const char *value = MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
    return span_trim(span_of(value ? value : ""));
}

static void warn_of_refusal(struct exchange *exchange, bool has_token)
{
    uint64_t now_ms = clock_ms();
    if (now_ms < exchange->shared->next_warning_ms) {
        return;
    }
    exchange->shared->next_warning_ms = now_ms + WARNING_MS;
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    char host[HOST_BYTES] = "a client";
    if (getpeername(exchange->client->fd, (struct sockaddr *)&peer, &length) == 0) {
        getnameinfo((struct sockaddr *)&peer, length, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    }
    log_warning("refused an HTTP request from %s with %s token", host,
                has_token ? "a wrong" : "no");
}

/* The health probes need no token, since a supervisor seldom has it, and they tell nothing else. */
static bool check_token(struct exchange *exchange, struct error *error)
{
    enum endpoint endpoint = exchange->route.endpoint;
    struct span authorization = header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    if (endpoint == ENDPOINT_LIVE || endpoint == ENDPOINT_READY ||
        credentials_admit(exchange->shared->credentials, authorization, error)) {
        return true;
    }
    warn_of_refusal(exchange, authorization.length > 0);
    return FAIL(error, STATUS_DENIED,
                "%s; send the one in the server's --token-file as \"Authorization: Bearer TOKEN\"",
                authorization.length > 0 ? "the token is wrong" : "this server needs a token");
}

/* 0 for a chunked body. */
static uint64_t declared_bytes(const struct exchange *exchange)
{
    uint64_t bytes;
    return span_to_unsigned(header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH), &bytes) ? bytes : 0;
}

static bool read_body_headers(struct exchange *exchange, struct error *error)
{
    struct http_body *body = &exchange->body;
    struct span encoding = header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING);
    body->is_compressed = span_is(encoding, "gzip") || span_is(encoding, "deflate");
    if (encoding.length > 0 && !body->is_compressed && !span_is(encoding, "identity")) {
        return FAIL(error, STATUS_INVALID, "Content-Encoding is %s; use gzip, deflate or none",
                    span_quote(encoding).text);
    }
    struct span json_length = header(exchange, JSON_LENGTH_HEADER);
    body->has_binary = json_length.length > 0;
    if (body->has_binary && !span_to_unsigned(json_length, &body->json_bytes)) {
        return FAIL(error, STATUS_INVALID, JSON_LENGTH_HEADER " is %s, which is not a length",
                    span_quote(json_length).text);
    }
    return true;
}

static bool read_headers(struct exchange *exchange, const char *path, const char *method,
                         struct error *error)
{
    exchange->route = http_route_find(path);
    TRY(check_token(exchange, error));
    TRY(http_route_check(&exchange->route, path, method, error));
    TRY(upload_check_size(declared_bytes(exchange), error));
    return read_body_headers(exchange, error);
}

/* ---- On a scoring thread ---- */

static void free_request(struct exchange *exchange)
{
    http_request_close(&exchange->request, &exchange->job.request);
    upload_close(&exchange->upload);
}

static bool read_job(struct inference_job *job, struct error *error)
{
    struct exchange *exchange = (struct exchange *)job;
    return http_request_read(&exchange->request, &job->request, &exchange->body, error);
}

static void finish_job(struct inference_job *job, bool succeeded)
{
    struct exchange *exchange = (struct exchange *)job;
    struct http_exchanges *shared = exchange->shared;
    if (succeeded) {
        http_reply_scores(&exchange->reply, exchange->route.model_name, &exchange->request,
                          &job->reply);
    } else {
        http_reply_error(&exchange->reply, &job->error);
    }
    free_request(exchange);
    inference_reply_close(&job->reply);

    /* The server may be destroyed as soon as the monitor is left. */
    monitor_enter(&shared->monitor);
    exchange->next_scored = shared->scored;
    shared->scored = exchange;
    eventfd_write(shared->wake_fd, 1);
    monitor_leave(&shared->monitor);
}

/* ---- Requests ---- */

void http_exchange_resume_scored(struct http_exchanges *shared)
{
    monitor_enter(&shared->monitor);
    struct exchange *scored = shared->scored;
    shared->scored = NULL;
    monitor_leave(&shared->monitor);
    for (; scored; scored = scored->next_scored) {
        shared->scoring--;
        MHD_resume_connection(scored->connection);
    }
}

static void refuse(struct exchange *exchange, const struct error *error)
{
    if (exchange->route.endpoint == ENDPOINT_INFER) {
        inference_service_count_refusal(exchange->shared->service, error->status);
    }
    free_request(exchange);
    http_clients_release(&exchange->shared->clients, exchange->client);
    http_reply_error(&exchange->reply, error);
}

static bool receive(struct exchange *exchange, struct span piece, struct error *error)
{
    TRY(http_clients_hold(&exchange->shared->clients, exchange->client, piece.length, error));
    return upload_append(&exchange->upload, piece, error);
}

static bool submit(struct exchange *exchange, struct error *error)
{
    struct http_exchanges *shared = exchange->shared;
    if (shared->is_stopping) {
        return FAIL(error, STATUS_UNAVAILABLE, "the server is stopping");
    }
    exchange->body.bytes = exchange->upload.bytes;
    exchange->job = (struct inference_job){
        .request = {.model_name = exchange->route.model_name,
                    .model_version = exchange->route.model_version},
        .bytes = exchange->upload.bytes.length,
        .read = read_job,
        .done = finish_job,
        .began_s = exchange->began_s,
        .received_s = clock_seconds(),
    };
    TRY(inference_service_submit(shared->service, &exchange->job, error));
    shared->scoring++;
    exchange->client->is_abandoned = &exchange->job.is_abandoned;
    http_clients_set_phase(&shared->clients, exchange->client, CLIENT_WAITING);
    MHD_suspend_connection(exchange->connection);
    return true;
}

static void add_headers(const struct exchange *exchange, struct MHD_Response *response)
{
    const struct http_reply *reply = &exchange->reply;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->content_type);
    if (reply->json_bytes > 0) {
        char length[INTEGER_BYTES];
        text_format(length, sizeof length, "%zu", reply->json_bytes);
        MHD_add_response_header(response, JSON_LENGTH_HEADER, length);
    }
    if (reply->status == MHD_HTTP_UNAUTHORIZED) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    }
    if (reply->status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW,
                                http_route_methods(&exchange->route));
    }
    if (exchange->shared->is_closing) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    }
}

static enum MHD_Result send_reply(struct exchange *exchange)
{
    struct http_clients *clients = &exchange->shared->clients;
    struct http_reply *reply = &exchange->reply;
    struct error error;
    free_request(exchange);
    http_clients_release(clients, exchange->client);
    http_clients_set_phase(clients, exchange->client, CLIENT_RECEIVING);
    /* A short reply, such as a probe's or an error, goes out however full the buffers are. */
    if (reply->body.count > sizeof error &&
        !http_clients_hold(clients, exchange->client, reply->body.count, &error)) {
        free(reply->body.items);
        *reply = (struct http_reply){0};
        http_reply_error(reply, &error);
    }
    struct MHD_Response *response = MHD_create_response_from_buffer(
        reply->body.count, reply->body.items, MHD_RESPMEM_PERSISTENT);
    if (!response) {
        return MHD_NO;
    }
    add_headers(exchange, response);
    enum MHD_Result result = MHD_queue_response(exchange->connection, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

/* A reply before the body closes the connection, and a client that is still sending may never see
 * it. So a refusal waits for the body's end, unless that is too far or the client has asked. */
static enum MHD_Result begin(struct exchange *exchange, const char *path, const char *method)
{
    struct error error;
    http_clients_set_phase(&exchange->shared->clients, exchange->client, CLIENT_SENDING);
    exchange->began_s = clock_seconds();
    if (read_headers(exchange, path, method, &error)) {
        return MHD_YES;
    }
    refuse(exchange, &error);
    bool answers_now = declared_bytes(exchange) > REQUEST_BYTES_MAX ||
                       header(exchange, MHD_HTTP_HEADER_EXPECT).length > 0;
    return answers_now ? send_reply(exchange) : MHD_YES;
}

enum MHD_Result http_exchange_on_request(void *context, struct MHD_Connection *connection,
                                         const char *path, const char *method, const char *version,
                                         const char *upload, size_t *upload_bytes, void **state)
{
    (void)version;
    struct error error;
    struct http_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client || client->phase == CLIENT_DROPPED) {
        return MHD_NO;
    }
    struct exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = allocate(1, sizeof *exchange, &error);
        if (!exchange) {
            return MHD_NO;
        }
        *exchange =
            (struct exchange){.shared = context, .connection = connection, .client = client};
        return begin(exchange, path, method);
    }
    bool is_answered = exchange->reply.status != 0;
    if (*upload_bytes > 0) {
        if (!is_answered && !receive(exchange, (struct span){upload, *upload_bytes}, &error)) {
            refuse(exchange, &error);
        }
        *upload_bytes = 0;
        return MHD_YES;
    }
    if (!is_answered && exchange->route.endpoint != ENDPOINT_INFER) {
        http_route_answer(&exchange->route, exchange->shared->service, &exchange->reply);
    } else if (!is_answered) {
        if (submit(exchange, &error)) {
            return MHD_YES;
        }
        http_reply_error(&exchange->reply, &error);
    }
    return send_reply(exchange);
}

void http_exchange_on_end(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode cause)
{
    (void)connection;
    (void)cause;
    struct http_exchanges *shared = context;
    struct exchange *exchange = *state;
    if (exchange) {
        if (exchange->route.endpoint == ENDPOINT_INFER && !exchange->reply.status) {
            inference_service_count_incomplete(shared->service);
        }
        http_clients_release(&shared->clients, exchange->client);
        http_clients_set_phase(&shared->clients, exchange->client, CLIENT_IDLE);
        free_request(exchange);
        free(exchange->reply.body.items);
        free(exchange);
        *state = NULL;
    }
}
