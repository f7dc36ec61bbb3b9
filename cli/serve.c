/* sounder serve. It listens first and loads the model on a thread, so it is live but not ready
 * meanwhile. The main thread only ticks, and drains the server after a stop signal. */
#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "cli/commands.h"
#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/base/watch.h"
#include "common/base/watchdog.h"
#include "common/daemon/accept.h"
#include "common/daemon/access.h"
#include "common/daemon/metrics_server.h"
#include "common/rpc/rpc.h"
#include "common/simd/simd.h"
#include "serving/server/grpc_service.h"
#include "serving/server/http_server.h"

#define USUAL_GRPC_ADDRESS "127.0.0.1:8001"
#define USUAL_HTTP_ADDRESS "127.0.0.1:8000"

enum {
    CONNECTIONS_MAX = 4096,
    CALL_TIMEOUT_MS = 30000,
    LAST_REPLIES_MS = 5000, /* for clients to take them, once all is scored */
    NOTIFY_MS = 1000,
};

struct listener {
    const char *name; /* NULL if it is not wanted */
    struct resolution addresses;
};

struct server {
    const struct job *job;
    struct event_loop loop;
    struct listener grpc_listener;
    struct listener http_listener;
    struct live_model *live;
    struct inference_service *service;
    struct grpc_service *grpc;
    struct http_server *http;
    struct metrics_server *metrics;

    struct thread loader;
    struct error load_error; /* these two are the loader's until `is_loaded` */
    bool load_failed;
    atomic_bool is_loaded;

    uint64_t notified_ms; /* 0 until systemd has heard that the server is up */
    bool is_draining;
};

static void load(void *context)
{
    struct server *server = context;
    server->load_failed = !live_model_start(server->live, &server->load_error);
    server->is_loaded = true;
    event_loop_poke(&server->loop);
}

static void on_signal(void *context, int signal_number)
{
    struct server *server = context;
    if (watchdog_user_insists()) {
        log_info("%s", stop_reason(EXIT_SIGNAL_BASE + signal_number).text);
        log_flush();
        _exit(EXIT_SIGNAL_BASE + signal_number);
    }
    if (!server->is_draining) {
        server->is_draining = true;
        inference_service_drain(server->service);
        log_info("%s: finishing the requests in hand", signal_name(signal_number).text);
        sd_notify(0, "STOPPING=1");
    }
    event_loop_poke(&server->loop);
}

/* To systemd, a server that waits for a job's first version has started: that may take days. */
static void notify_systemd(struct server *server)
{
    uint64_t now_ms = clock_ms();
    if (server->notified_ms && now_ms < server->notified_ms + NOTIFY_MS) {
        return;
    }
    struct serving_metrics metrics = inference_service_measure(server->service);
    char status[128] = "waiting for a model";
    if (metrics.has_model) {
        text_format(status, sizeof status, "serving version %" PRIu64 ", of step %" PRIu64,
                    metrics.version, metrics.step);
    }
    bool is_first = !server->notified_ms && !server->is_draining;
    sd_notifyf(0, "%sWATCHDOG=1\nSTATUS=%s", is_first ? "READY=1\n" : "", status);
    server->notified_ms = now_ms;
}

static void on_tick(void *context)
{
    struct server *server = context;
    bool is_loaded = server->is_loaded;
    if (server->grpc) {
        grpc_service_tick(server->grpc);
    }
    if (server->metrics) {
        metrics_server_keep_alive(server->metrics);
    }
    if ((is_loaded && server->load_failed) ||
        (server->is_draining && inference_service_is_idle(server->service))) {
        event_loop_stop(&server->loop);
    } else if (is_loaded) {
        notify_systemd(server);
    }
}

static bool choose_listener(struct listener *listener, const char *name,
                            const struct access_settings *access, struct error *error)
{
    listener->name = name;
    if (!name) {
        return true;
    }
    TRY(address_resolve(name, &listener->addresses, error));
    if (!access_allows(access, &listener->addresses)) {
        return FAIL(error, STATUS_REFUSED,
                    "%s is beyond loopback, where anyone who reaches the port could query the "
                    "model. Give one of these: --token-file FILE, a secret from `openssl rand -hex "
                    "32` that clients send as a bearer token; --tls-cert, --tls-key and --tls-ca, "
                    "for clients with certificates; or --insecure, if the network is trusted",
                    name);
    }
    return true;
}

static bool prepare(struct server *server, struct error *error)
{
    const struct job *job = server->job;
    const char *grpc = job->cluster.listen;
    const char *http = job->tool.http_listen;
    if (!job->tool.from) {
        return FAIL(error, STATUS_INVALID,
                    "--from is needed: an export, a checkpoint or a --publish folder");
    }
    if (strchr(job->tool.model_name, '/')) {
        return FAIL(error, STATUS_INVALID, "--model-name is part of a URL, so it cannot hold a /");
    }
    if (!grpc && !http) {
        grpc = USUAL_GRPC_ADDRESS;
        http = USUAL_HTTP_ADDRESS;
    }
    TRY(choose_listener(&server->grpc_listener, grpc, &job->access, error));
    TRY(choose_listener(&server->http_listener, http, &job->access, error));
    TRY(simd_select(job->training.cpu_level, error));
    return event_loop_init(&server->loop, (struct event_hooks){on_signal, on_tick, server}, error);
}

static bool write_metrics(void *service, struct chars *text, struct error *error)
{
    return inference_service_write_metrics(service, text, error);
}

static bool start_listening(struct server *server, struct error *error)
{
    const struct cluster_settings *cluster = &server->job->cluster;
    const char *metrics_address = server->job->reporting.metrics_listen;
    accept_limit_connections(CONNECTIONS_MAX);
    if (metrics_address) {
        struct metrics_source source = {write_metrics, server->service};
        server->metrics = metrics_server_create(metrics_address, source, error);
        if (!server->metrics) {
            return FAIL_WITHIN(error, "--metrics-listen");
        }
        accept_exempt_listener(metrics_server_listener(server->metrics));
    }
    if (server->grpc_listener.name) {
        server->grpc = grpc_service_create(
            &server->grpc_listener.addresses, cluster->credentials, server->service,
            MIN(cluster_timeout_ms(cluster), CALL_TIMEOUT_MS), error);
        TRY(server->grpc);
        log_info("listening for gRPC on %s", server->grpc_listener.name);
    }
    if (server->http_listener.name) {
        server->http = http_server_create(&server->http_listener.addresses, cluster->credentials,
                                          server->service, error);
        TRY(server->http);
        log_info("listening for HTTP on %s", server->http_listener.name);
    }
    return true;
}

static bool serve(struct server *server, size_t threads, struct error *error)
{
    const struct tool_settings *tool = &server->job->tool;
    server->live = live_model_create(tool->from, error);
    TRY(server->live);
    server->service = inference_service_create(server->live, tool->model_name, threads, error);
    TRY(server->service);
    TRY(start_listening(server, error));
    log_info("scoring as model %s, with %zu thread%s and %s kernels",
             span_quote(span_of(tool->model_name)).text, threads, text_plural(threads), simd->name);
    TRY(thread_start(&server->loader, "load", load, server, error));
    event_loop_run(&server->loop);
    if (server->is_loaded && server->load_failed) {
        *error = server->load_error;
        return false;
    }
    if (server->grpc) {
        grpc_service_drain(server->grpc, LAST_REPLIES_MS);
    }
    if (server->http) {
        http_server_drain(server->http, LAST_REPLIES_MS);
    }
    return true;
}

static void close_server(struct server *server)
{
    http_server_destroy(server->http);
    grpc_service_destroy(server->grpc);
    metrics_server_destroy(server->metrics);
    inference_service_destroy(server->service);
    watch_abandon(true); /* a load is of no more use */
    thread_join(&server->loader);
    watch_abandon(false);
    live_model_destroy(server->live);
    event_loop_close(&server->loop);
}

static int run(const struct options *options)
{
    struct server server = {.job = &options->job};
    struct error error;
    if (!prepare(&server, &error)) {
        return log_failure(&error);
    }
    size_t threads = options_given(options, "threads") ? options->job.cluster.threads
                                                       : MIN(thread_usable_cores(), THREADS_MAX);
    rpc_init(CONNECTIONS_MAX);
    int status = serve(&server, threads, &error) ? EXIT_DONE : log_failure(&error);
    watchdog_wind_up(status);
    close_server(&server);
    rpc_close();
    return status;
}

const struct program COMMAND_SERVE = {
    "sounder",
    "Usage: sounder serve --from PATH [--listen HOST:PORT] [--http-listen HOST:PORT]\n"
    "Scores requests of the Open Inference Protocol, over gRPC and HTTP, with an export, a\n"
    "checkpoint or the newest version in a --publish folder. With neither address, it listens\n"
    "on " USUAL_GRPC_ADDRESS " for gRPC and " USUAL_HTTP_ADDRESS " for HTTP.\n",
    .run = run, .networked = true, .outlasts_stalls = true};
