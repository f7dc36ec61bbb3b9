/* The HTTP server's connections, and which of them to drop: those past their deadline, and those
 * that are in the way when connections or buffers run short. So a slow client costs the others
 * nothing. Only the server's thread may call. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "common/base/error.h"

enum {
    HTTP_CONNECTIONS_MAX = 1024,
    HTTP_BUFFERED_BYTES_MAX = 256 << 20,
};

enum client_phase {
    CLIENT_NEW,  /* until its first request's headers have come */
    CLIENT_IDLE, /* likewise, between requests */
    CLIENT_SENDING,
    CLIENT_WAITING, /* for its scores; it is never dropped then */
    CLIENT_RECEIVING,
    CLIENT_DROPPED, /* its socket is shut down, and libmicrohttpd is about to close it */
};

struct http_client {
    int fd;
    enum client_phase phase;
    uint64_t since_ms;
    size_t held_bytes;         /* of its request or its reply */
    atomic_bool *is_abandoned; /* its job's, while it is waiting */
    TAILQ_ENTRY(http_client) link;
};

struct http_clients {
    TAILQ_HEAD(, http_client) list; /* by since_ms, without the dropped ones */
    size_t count;
    size_t limit;
    size_t held_bytes;
};

void http_clients_init(struct http_clients *clients);

void http_clients_add(struct http_clients *clients, struct http_client *client, int fd);
void http_clients_remove(struct http_clients *clients, struct http_client *client);

/* These do nothing to a client that has been dropped. */
void http_clients_set_phase(struct http_clients *clients, struct http_client *client,
                            enum client_phase phase);
void http_clients_release(struct http_clients *clients, struct http_client *client);

/* Counts more bytes as the client's. To make room it drops slow clients that hold some; if there
 * are none, it fails with STATUS_UNAVAILABLE. */
bool http_clients_hold(struct http_clients *clients, struct http_client *client, size_t bytes,
                       struct error *error);

/* Drops the one that has kept the server waiting longest. False if all are waiting for scores. */
bool http_clients_drop_slowest(struct http_clients *clients);

/* Also gives up the requests of those that have hung up. */
void http_clients_drop_late(struct http_clients *clients);

/* Drops those that have no request under way. */
void http_clients_drop_idle(struct http_clients *clients);
