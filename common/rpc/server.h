/* The serving end. A few threads serve every stream, and a stream that waits holds none of them.
 * A stream's next message is read only once its replies have left, so a slow reader queues little.
 */
#pragma once

#include "common/base/address.h"
#include "common/rpc/rpc.h"

struct rpc_call;
struct rpc_server;

/* The hooks of one call never run at once; those of different calls do. A hook that fails ends the
 * stream with its error, whose status may be STATUS_OK. */
struct rpc_service {
    const struct rpc_method *method;
    /* It reads one message, and then waits for rpc_call_reply() or rpc_call_fail(). */
    bool is_unary;
    void *context;
    size_t state_bytes; /* of each call's state, which the server allocates zeroed, and frees */
    void (*open)(void *state, void *context, struct rpc_call *call);
    /* `message` is valid during the hook. If the method has no request type, it is a struct
     * rpc_reader of the packed bytes. */
    bool (*receive)(void *state, const void *message, struct error *error);
    /* Runs after rpc_call_wake(). Only a service that holds calls needs it. */
    bool (*resume)(void *state, struct error *error);
    /* Optional: the client will send no more. The stream ends well, unless this sets an error. */
    void (*finish)(void *state, struct error *error);
    /* Optional: the stream is over, for whatever reason. No thread may use the call once this
     * returns. */
    void (*close)(void *state);
};

struct rpc_server_config {
    const struct rpc_service *services; /* they outlive the server */
    size_t service_count;
    size_t threads;
    size_t message_bytes_max;
    size_t streams_max; /* on one connection */
    /* A client may send so much ahead of what a stream has read. With 0, gRPC widens that to
     * megabytes as the link allows. */
    size_t window_bytes;
    /* These three are 0 for no limit. */
    size_t buffered_bytes_max; /* in gRPC; near it, gRPC slows the senders, and then drops some */
    uint64_t call_timeout_ms;  /* rpc_server_tick() cancels a call that has been open so long */
    uint64_t idle_timeout_ms;  /* for a connection with no call */
    const char *no_method;     /* the message for a call of any other method */
    void (*on_denial)(void *context); /* optional: the credentials have not admitted a call */
    void *context;
};

/* Listens on every address, and serves. A call that the credentials do not admit reaches no
 * service. They outlive the server. */
struct rpc_server *rpc_server_create(const struct resolution *addresses,
                                     const struct credentials *credentials,
                                     const struct rpc_server_config *config, struct error *error);

/* Stops listening, tells the clients to go elsewhere, and waits for the open calls to end. */
void rpc_server_drain(struct rpc_server *server, uint64_t timeout_ms);

/* Cancels the open streams, and returns once their hooks have run. */
void rpc_server_destroy(struct rpc_server *server);

/* One thread calls this every so often. While hooks that wait, for a save say, hold every thread,
 * it lends the server more, so that heartbeats are still answered. */
void rpc_server_tick(struct rpc_server *server);

/* Queues a copy of a protobuf-c message. Any thread may call it. */
bool rpc_call_send(struct rpc_call *call, const void *message, struct error *error);

/* The same with bulk fields, which it has filled in by the time that it returns. */
bool rpc_call_send_bulk(struct rpc_call *call, const void *message, const struct rpc_bulk *bulk,
                        struct error *error);

/* These end a unary call. Any thread may call them. */
bool rpc_call_reply(struct rpc_call *call, const void *message, struct error *error);
void rpc_call_fail(struct rpc_call *call, const struct error *error);

/* Called in `receive`: a bulk field of its message, which is empty if it is absent. */
struct rpc_reader rpc_call_bulk(const struct rpc_call *call, uint32_t number);

/* Called in a hook: reads nothing more until the call has been woken and resumed. */
void rpc_call_hold(struct rpc_call *call);

/* Likewise, and the call wakes by itself once its queued messages have left. */
void rpc_call_hold_until_sent(struct rpc_call *call);

/* Has a server thread resume a held call. Any thread may call it. */
void rpc_call_wake(struct rpc_call *call);

/* The state of a call that keeps none between its messages.  */
struct rpc_unary {
    void *context;
    struct rpc_call *call;
};
void rpc_unary_open(void *state, void *context, struct rpc_call *call);
