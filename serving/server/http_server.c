/* The thread runs libmicrohttpd's loop itself, and accepts the connections for it. That way one
 * daemon serves every address, a newcomer takes a slow client's place when connections run out, and
 * all the connections' state belongs to one thread. */
#include "serving/server/http_server.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "serving/server/http_exchange.h"

enum {
    CHECK_MS = 100, /* between looks at the deadlines, and before accepting again after a failure */
    WARNING_MS = 10000,
    ACCEPTS_PER_TURN = 8,
    CONNECTION_MEMORY_BYTES = 64 << 10, /* for the headers, and a piece of the body */
};

struct http_server {
    struct http_exchanges exchanges;
    struct MHD_Daemon *daemon;
    struct thread thread;
    int listeners[RESOLVED_MAX];
    size_t listener_count;
    uint64_t next_accept_ms;
    uint64_t next_check_ms;
    uint64_t next_warning_ms;

    atomic_bool should_drain;
    atomic_bool should_stop;
    bool is_drained; /* under exchanges.monitor */
};

/* ---- Listening ---- */

/* Returns 0 or the errno. */
static int add_listener(struct http_server *server, const struct resolved_address *address)
{
    int fd = address_bind(address);
    if (fd < 0) {
        return errno;
    }
    server->listeners[server->listener_count++] = fd;
    return listen(fd, SOMAXCONN) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 ? 0 : errno;
}

static bool listen_on(struct http_server *server, const struct resolution *addresses,
                      struct error *error)
{
    for (size_t i = 0; i < addresses->count; i++) {
        int cause = add_listener(server, &addresses->items[i]);
        if (cause) {
            error_set(error, cause == EADDRINUSE ? STATUS_FAILED : STATUS_INVALID,
                      "cannot listen on %s: %s", addresses->items[i].text, strerror(cause));
            TRY(cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT);
        }
    }
    return server->listener_count > 0;
}

static void close_listeners(struct http_server *server)
{
    while (server->listener_count > 0) {
        close(server->listeners[--server->listener_count]);
    }
}

static void warn_of_shortage(struct http_server *server, const char *cause)
{
    if (clock_ms() >= server->next_warning_ms) {
        server->next_warning_ms = clock_ms() + WARNING_MS;
        log_warning("dropping the slowest of %zu HTTP connections to admit another: %s",
                    server->exchanges.clients.count, cause);
    }
}

/* False if there is no more to accept for now. */
static bool accept_one(struct http_server *server, int listener)
{
    struct http_clients *clients = &server->exchanges.clients;
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    int fd = accept(listener, (struct sockaddr *)&peer, &length);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            warn_of_shortage(server, strerror(errno));
            http_clients_drop_slowest(clients);
            server->next_accept_ms = clock_ms() + CHECK_MS;
        }
        return false;
    }
    if (clients->count >= clients->limit) {
        warn_of_shortage(server, "that is the limit");
        if (!http_clients_drop_slowest(clients)) {
            close(fd);
            return true;
        }
    }
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    /* This closes the socket if it fails. */
    MHD_add_connection(server->daemon, fd, (struct sockaddr *)&peer, length);
    return true;
}

/* ---- The thread ---- */

static void wait_and_accept(struct http_server *server)
{
    enum {
        WAKE,
        CONNECTIONS,
        FIRST_LISTENER
    };
    struct pollfd watched[FIRST_LISTENER + RESOLVED_MAX] = {
        [WAKE] = {server->exchanges.wake_fd, POLLIN, 0},
        [CONNECTIONS] = {MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                         POLLIN, 0},
    };
    size_t listeners = clock_ms() >= server->next_accept_ms ? server->listener_count : 0;
    for (size_t i = 0; i < listeners; i++) {
        watched[FIRST_LISTENER + i] = (struct pollfd){server->listeners[i], POLLIN, 0};
    }
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    if (MHD_get_timeout(server->daemon, &timeout_ms) != MHD_YES) {
        timeout_ms = CHECK_MS;
    }
    poll(watched, FIRST_LISTENER + listeners, (int)MIN(timeout_ms, CHECK_MS));

    if (watched[WAKE].revents) {
        eventfd_t wakes;
        eventfd_read(server->exchanges.wake_fd, &wakes);
    }
    for (size_t i = 0; i < listeners; i++) {
        bool has_more = watched[FIRST_LISTENER + i].revents != 0;
        for (int taken = 0; has_more && taken < ACCEPTS_PER_TURN; taken++) {
            has_more = accept_one(server, server->listeners[i]);
        }
    }
}

static void go_on_draining(struct http_server *server)
{
    close_listeners(server);
    http_clients_drop_idle(&server->exchanges.clients);
    if (server->exchanges.clients.count == 0) {
        monitor_enter(&server->exchanges.monitor);
        server->is_drained = true;
        monitor_notify_and_leave(&server->exchanges.monitor);
    }
}

static void run(void *context)
{
    struct http_server *server = context;
    struct http_exchanges *exchanges = &server->exchanges;
    /* libmicrohttpd cannot be stopped while a connection is suspended. */
    while (!exchanges->is_stopping || exchanges->scoring > 0) {
        wait_and_accept(server);
        exchanges->is_closing = server->should_drain;
        exchanges->is_stopping = server->should_stop;
        http_exchange_resume_scored(exchanges);
        MHD_run(server->daemon);
        if (clock_ms() >= server->next_check_ms) {
            server->next_check_ms = clock_ms() + CHECK_MS;
            http_clients_drop_late(&exchanges->clients);
        }
        if (exchanges->is_closing) {
            go_on_draining(server);
        }
    }
}

/* ---- Life cycle ---- */

static bool start_daemon(struct http_server *server, struct error *error)
{
    static char tls_versions[] = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";
    struct http_exchanges *exchanges = &server->exchanges;
    const struct credentials *own = exchanges->credentials;
    struct MHD_OptionItem tls_options[] = {
        {own->cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, own->cert},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, own->key},
        {MHD_OPTION_HTTPS_MEM_TRUST, 0, own->ca},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, tls_versions},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
    /* Its own limit is never the one that binds: dropped connections count there for a moment. */
    server->daemon = MHD_start_daemon(
        flags | (own->cert ? MHD_USE_TLS : 0), 0, NULL, NULL, http_exchange_on_request, exchanges,
        MHD_OPTION_NOTIFY_CONNECTION, http_exchange_on_connection, exchanges,
        MHD_OPTION_NOTIFY_COMPLETED, http_exchange_on_end, exchanges, MHD_OPTION_CONNECTION_LIMIT,
        2U * HTTP_CONNECTIONS_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_MEMORY_BYTES, MHD_OPTION_ARRAY, tls_options, MHD_OPTION_END);
    if (!server->daemon) {
        return FAIL(error, STATUS_FAILED, "cannot start the HTTP server%s",
                    own->cert ? " with this --tls-cert, --tls-key and --tls-ca" : "");
    }
    return true;
}

static bool start(struct http_server *server, const struct resolution *addresses,
                  struct error *error)
{
    server->exchanges.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (server->exchanges.wake_fd < 0) {
        return FAIL(error, STATUS_FAILED, "cannot start the HTTP server: %s", strerror(errno));
    }
    TRY(listen_on(server, addresses, error));
    TRY(start_daemon(server, error));
    return thread_start(&server->thread, "http", run, server, error);
}

struct http_server *http_server_create(const struct resolution *addresses,
                                       const struct credentials *credentials,
                                       struct inference_service *service, struct error *error)
{
    struct http_server *server = allocate(1, sizeof *server, error);
    if (!server) {
        return NULL;
    }
    server->exchanges = (struct http_exchanges){
        .credentials = credentials, .service = service, .monitor = MONITOR_INIT};
    http_clients_init(&server->exchanges.clients);
    if (!start(server, addresses, error)) {
        http_server_destroy(server);
        return NULL;
    }
    return server;
}

void http_server_drain(struct http_server *server, uint64_t timeout_ms)
{
    uint64_t end_ms = clock_ms() + timeout_ms;
    server->should_drain = true;
    eventfd_write(server->exchanges.wake_fd, 1);
    monitor_enter(&server->exchanges.monitor);
    while (!server->is_drained && clock_ms() < end_ms) {
        monitor_wait_for(&server->exchanges.monitor, CHECK_MS);
    }
    monitor_leave(&server->exchanges.monitor);
}

void http_server_destroy(struct http_server *server)
{
    if (!server) {
        return;
    }
    server->should_stop = true;
    eventfd_write(server->exchanges.wake_fd, 1);
    thread_join(&server->thread);
    close_listeners(server);
    if (server->daemon) {
        MHD_stop_daemon(server->daemon);
    }
    if (server->exchanges.wake_fd >= 0) {
        close(server->exchanges.wake_fd);
    }
    free(server);
}
