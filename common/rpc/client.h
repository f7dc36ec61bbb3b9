/* The calling end: one stream to each of several servers, driven by one thread at a time.
 * Waiting on one stream keeps all of them moving. */
#pragma once

#include <stdint.h>

#include "common/base/clock.h"
#include "common/rpc/rpc.h"

struct rpc_client;

struct rpc_peers {
    char *const *addresses; /* HOST:PORT; a name is looked up each second until it is reached */
    size_t count;
    /* These two outlive the client. */
    const struct credentials *credentials;
    const char *certified_as; /* the HOST:PORT that a certificate must name, if not the address */
};

/* Connects to nothing yet. */
struct rpc_client *rpc_client_create(const struct rpc_method *method, struct rpc_peers peers,
                                     struct error *error);
void rpc_client_destroy(struct rpc_client *client);

/* False before the first message, and after a failure: the next message starts a new stream. */
bool rpc_client_is_open(const struct rpc_client *client, size_t server);

/* Queues a copy of a protobuf-c message. It waits there until the server can be reached. */
bool rpc_client_send(struct rpc_client *client, size_t server, const void *message,
                     struct error *error);

/* The same with bulk fields, which it has filled in by the time that it returns. */
bool rpc_client_send_bulk(struct rpc_client *client, size_t server, const void *message,
                          const struct rpc_bulk *bulk, struct error *error);

/* Sends as many of the queued messages as can go without waiting. */
void rpc_client_flush(struct rpc_client *client);

/* Whether a message still waits to leave. */
bool rpc_client_is_sending(const struct rpc_client *client, size_t server);

/* Sets *message to the next one, which is valid until the next call, or to NULL by the timeout
 * or after an interruption. Fails, with the server's status and words, if the stream has ended. */
bool rpc_client_receive(struct rpc_client *client, size_t server, uint64_t timeout_ms,
                        const void **message, struct error *error);

/* A bulk field of that message, which is empty if it is absent. */
struct rpc_reader rpc_client_bulk(const struct rpc_client *client, uint32_t number);

/* wait_continue() for a server. A notice also says why there is no connection, and the wait fails
 * if that is a matter of certificates. It may take half a second. */
bool rpc_client_wait_on(struct rpc_client *client, size_t server, struct wait *wait,
                        const char *whom, struct error *error);

/* Cuts short the current or next wait on an open stream. Any thread may call it. */
void rpc_client_interrupt(struct rpc_client *client, size_t server);

/* The bytes of the messages so far, without gRPC's framing. */
struct rpc_traffic {
    uint64_t bytes_sent;
    uint64_t bytes_received;
};
struct rpc_traffic rpc_client_traffic(const struct rpc_client *client);
