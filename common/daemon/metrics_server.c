#include "common/daemon/metrics_server.h"

#include <errno.h>
#include <math.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/gauges.h"

enum {
    SILENT_MS = 10000,
    CONNECTIONS_MAX = 128,
    IDLE_S = 10
};

struct metrics_server {
    struct MHD_Daemon *daemon;
    struct metrics_source source;
    atomic_uint_fast64_t alive_ms;
};

static void write_metrics(char *text, size_t capacity)
{
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        const struct gauge_name *name = &GAUGE_NAMES[gauge];
        double value = gauge_metric(gauge);
        if (!isnan(value)) {
            text_append(text, capacity, "# HELP %s %s\n# TYPE %s %s\n%s %.15g\n", name->metric,
                        name->help, name->metric, name->is_counter ? "counter" : "gauge",
                        name->metric, value);
        }
    }
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, struct span text)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(text.length, (void *)text.bytes, MHD_RESPMEM_MUST_COPY);
    if (!response) {
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_from(struct metrics_source source, struct MHD_Connection *connection)
{
    struct chars text = {0};
    struct error error;
    enum MHD_Result result =
        source.append(source.context, &text, &error)
            ? respond(connection, MHD_HTTP_OK, (struct span){text.items, text.count})
            : respond(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, span_of(error.message));
    free(text.items);
    return result;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state)
{
    struct metrics_server *server = context;
    (void)version;
    (void)upload;
    (void)upload_bytes;
    (void)state;
    char text[8192] = "";
    unsigned status = MHD_HTTP_OK;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
    } else if (strcmp(path, "/metrics") == 0 && server->source.append) {
        return respond_from(server->source, connection);
    } else if (strcmp(path, "/metrics") == 0) {
        write_metrics(text, sizeof text);
    } else if (strcmp(path, "/healthz") == 0) {
        bool alive = clock_ms() < server->alive_ms + SILENT_MS;
        status = alive ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
        text_format(text, sizeof text, alive ? "ok\n" : "stuck\n");
    } else {
        status = MHD_HTTP_NOT_FOUND;
        text_format(text, sizeof text, "see /metrics and /healthz\n");
    }
    return respond(connection, status, span_of(text));
}

/* Returns the errno if it cannot. */
static int listen_on(struct metrics_server *server, const struct resolved_address *address)
{
    int fd = address_bind(address);
    if (fd < 0 || listen(fd, SOMAXCONN) != 0) {
        int cause = errno;
        if (fd >= 0) {
            close(fd);
        }
        return cause;
    }
    server->daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_S, MHD_OPTION_END);
    return server->daemon ? 0 : ENOMEM;
}

/* Of a name's addresses, it takes the first that this host has. */
struct metrics_server *metrics_server_create(const char *address, struct metrics_source source,
                                             struct error *error)
{
    struct resolution resolution;
    struct metrics_server *server =
        address_resolve(address, &resolution, error) ? allocate(1, sizeof *server, error) : NULL;
    if (!server) {
        return NULL;
    }
    server->source = source;
    metrics_server_keep_alive(server);
    int cause = EADDRNOTAVAIL;
    for (size_t i = 0; (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT) && i < resolution.count;
         i++) {
        cause = listen_on(server, &resolution.items[i]);
    }
    if (cause) {
        error_set(error, cause == EADDRINUSE ? STATUS_FAILED : STATUS_INVALID,
                  "cannot listen on %s: %s", address, strerror(cause));
        free(server);
        return NULL;
    }
    return server;
}

void metrics_server_destroy(struct metrics_server *server)
{
    if (server) {
        MHD_stop_daemon(server->daemon);
        free(server);
    }
}

int metrics_server_listener(const struct metrics_server *server)
{
    return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_LISTEN_FD)->listen_fd;
}

void metrics_server_keep_alive(struct metrics_server *server)
{
    server->alive_ms = clock_ms();
}
