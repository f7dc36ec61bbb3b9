#include "serving/server/http_clients.h"

#include <assert.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/base/clock.h"

enum {
    IDLE_MS = 60000,
    TRANSFER_MS = 10000,
    TRANSFER_BYTES_PER_MS = 1 << 10, /* a large body gets more time */
    SLOW_MS = 1000,                  /* after this, its buffer may be taken for another's sake */
};

void http_clients_init(struct http_clients *clients)
{
    *clients = (struct http_clients){.limit = HTTP_CONNECTIONS_MAX};
    TAILQ_INIT(&clients->list);
    /* gRPC stops at half of the descriptors, and the rest are for metrics and the model's files. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        clients->limit = MIN(clients->limit, descriptors.rlim_cur / 4);
    }
}

void http_clients_add(struct http_clients *clients, struct http_client *client, int fd)
{
    *client = (struct http_client){.fd = fd, .phase = CLIENT_NEW, .since_ms = clock_ms()};
    TAILQ_INSERT_TAIL(&clients->list, client, link);
    clients->count++;
}

void http_clients_release(struct http_clients *clients, struct http_client *client)
{
    assert(clients->held_bytes >= client->held_bytes);
    clients->held_bytes -= client->held_bytes;
    client->held_bytes = 0;
}

void http_clients_remove(struct http_clients *clients, struct http_client *client)
{
    if (client->phase != CLIENT_DROPPED) {
        http_clients_release(clients, client);
        TAILQ_REMOVE(&clients->list, client, link);
        clients->count--;
        client->phase = CLIENT_DROPPED;
    }
}

static void drop(struct http_clients *clients, struct http_client *client)
{
    assert(client->phase != CLIENT_WAITING);
    shutdown(client->fd, SHUT_RDWR);
    http_clients_remove(clients, client);
}

void http_clients_set_phase(struct http_clients *clients, struct http_client *client,
                            enum client_phase phase)
{
    if (client->phase != CLIENT_DROPPED) {
        client->phase = phase;
        client->since_ms = clock_ms();
        TAILQ_REMOVE(&clients->list, client, link);
        TAILQ_INSERT_TAIL(&clients->list, client, link);
    }
}

/* Of the slow ones but `spared`, the one that holds most; or NULL. */
static struct http_client *largest_slow_holder(struct http_clients *clients,
                                               const struct http_client *spared)
{
    struct http_client *largest = NULL;
    uint64_t now_ms = clock_ms();
    for (struct http_client *client = TAILQ_FIRST(&clients->list);
         client && client->since_ms + SLOW_MS <= now_ms; client = TAILQ_NEXT(client, link)) {
        if (client != spared && client->phase != CLIENT_WAITING &&
            client->held_bytes > (largest ? largest->held_bytes : 0)) {
            largest = client;
        }
    }
    return largest;
}

bool http_clients_hold(struct http_clients *clients, struct http_client *client, size_t bytes,
                       struct error *error)
{
    if (client->phase == CLIENT_DROPPED) {
        return FAIL(error, STATUS_UNAVAILABLE, "the connection was too slow");
    }
    while (clients->held_bytes + bytes > HTTP_BUFFERED_BYTES_MAX) {
        struct http_client *slow = largest_slow_holder(clients, client);
        if (!slow) {
            return FAIL(error, STATUS_UNAVAILABLE,
                        "the server is overloaded: it holds %d MiB of requests and replies",
                        HTTP_BUFFERED_BYTES_MAX >> 20);
        }
        drop(clients, slow);
    }
    clients->held_bytes += bytes;
    client->held_bytes += bytes;
    return true;
}

bool http_clients_drop_slowest(struct http_clients *clients)
{
    struct http_client *client = TAILQ_FIRST(&clients->list);
    while (client && client->phase == CLIENT_WAITING) {
        client = TAILQ_NEXT(client, link);
    }
    if (client) {
        drop(clients, client);
    }
    return client != NULL;
}

static bool is_late(const struct http_client *client, uint64_t now_ms)
{
    uint64_t allowed_ms = client->phase == CLIENT_IDLE
                              ? IDLE_MS
                              : TRANSFER_MS + client->held_bytes / TRANSFER_BYTES_PER_MS;
    return client->phase != CLIENT_WAITING && now_ms > client->since_ms + allowed_ms;
}

/* A client that has only shut down its sending side looks the same, so it gets some time. */
static bool has_given_up(const struct http_client *client, uint64_t now_ms)
{
    struct pollfd socket = {client->fd, POLLRDHUP, 0};
    return now_ms > client->since_ms + SLOW_MS && poll(&socket, 1, 0) > 0;
}

void http_clients_drop_late(struct http_clients *clients)
{
    uint64_t now_ms = clock_ms();
    for (struct http_client *next = TAILQ_FIRST(&clients->list), *client; (client = next);) {
        next = TAILQ_NEXT(client, link);
        if (is_late(client, now_ms)) {
            drop(clients, client);
        } else if (client->phase == CLIENT_WAITING && has_given_up(client, now_ms)) {
            *client->is_abandoned = true;
        } else if (client->phase == CLIENT_SENDING && has_given_up(client, now_ms)) {
            /* libmicrohttpd misses a hang-up that comes with the last bytes. This wakes it. */
            shutdown(client->fd, SHUT_RD);
        }
    }
}

void http_clients_drop_idle(struct http_clients *clients)
{
    for (struct http_client *next = TAILQ_FIRST(&clients->list), *client; (client = next);) {
        next = TAILQ_NEXT(client, link);
        if (client->phase == CLIENT_NEW || client->phase == CLIENT_IDLE) {
            drop(clients, client);
        }
    }
}
