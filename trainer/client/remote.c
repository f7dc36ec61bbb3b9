/* The parameters on pservers. An exchange is sent to all of them, and then their replies are read.
 * If a stream breaks, that server's request is sent again on a new one; the server applies a push
 * once however often it arrives. */
#include <poll.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/random.h"
#include "common/cluster/declaration.h"
#include "common/cluster/pieces.h"
#include "trainer/client/kept_keys.h"
#include "trainer/client/reply_reader.h"
#include "trainer/client/request_writer.h"

/* A slow reply is usually another member's doing, which the coordinator names within this time. */
enum {
    BLAME_AFTER_MS = 2000
};

struct remote {
    struct client client;
    const struct cluster_settings *cluster;
    enum precision precision;
    const struct schema *schema;
    size_t dense_count;
    struct member *member;
    struct deadline deadline;
    struct rpc_client *rpc;
    struct declaration declaration;
    uint64_t round;
    struct rpc_traffic metered;
    struct trainer_progress_message progress;
    struct kept_keys kept;
    struct kept_numbers numbers; /* of the exchange that is under way */
    bool declaring[SERVERS_MAX]; /* the next reply answers a declaration */
};

/* One server's part in an exchange. */
struct server_call {
    struct remote *remote;
    struct exchange *exchange;
    struct shard server;
    uint64_t blame_from_ms;
    struct wait wait;
};

struct server_name {
    char text[ADDRESS_BYTES + 32];
};

static struct server_name name_of(const struct server_call *call)
{
    struct server_name name;
    text_format(name.text, sizeof name.text, "pserver %u at %s", call->server.index,
                call->remote->cluster->endpoints.items[call->server.index]);
    return name;
}

static bool send_request(struct server_call *call, struct error *error)
{
    struct remote *remote = call->remote;
    size_t server = call->server.index;
    if (!rpc_client_is_open(remote->rpc, server) && remote->schema) {
        Sounder__Request request = SOUNDER__REQUEST__INIT;
        request.declaration = &remote->declaration.message;
        request.declaration->server_id = call->server.index;
        remote->declaring[server] = true;
        memset(remote->kept.held[server], false, sizeof remote->kept.held[server]);
        TRY(rpc_client_send(remote->rpc, server, &request, error));
    }
    bool bf16 = remote->precision == PRECISION_BF16;
    struct request_head head = {remote->round, .piece_bytes = piece_bytes_for(remote->cluster),
                                .pull_bf16 = bf16 && !call->exchange->exact};
    bool pushes_async = call->exchange->push_count > 0 && remote->cluster->mode != MODE_SYNC;
    head.push_bf16 = pushes_async && bf16;
    head.keep_pull = remote->numbers.pull;
    if (remote->numbers.push && remote->kept.held[server][remote->numbers.push - 1]) {
        head.kept_pull = remote->numbers.push;
    }
    if (pushes_async && server == 0 && remote->member) {
        head.progress = member_write_trainer_progress(remote->member, &remote->progress);
    }
    return request_write(remote->rpc, call->server, remote->schema, head, call->exchange, error);
}

static bool keep_waiting(struct server_call *call, struct error *error)
{
    const struct deadline *deadline = &call->remote->deadline;
    /* A declaration waits for nobody else, so then it is this server that cannot be reached. */
    bool others_blamed = deadline->held_up && atomic_load(deadline->held_up) &&
                         !call->remote->declaring[call->server.index];
    if (clock_ms() < call->blame_from_ms || others_blamed) {
        call->wait = wait_begin(deadline);
    }
    return rpc_client_wait_on(call->remote->rpc, call->server.index, &call->wait,
                              name_of(call).text, error);
}

static bool read_reply(struct server_call *call, struct error *error)
{
    struct remote *remote = call->remote;
    size_t server = call->server.index;
    size_t dense_count = call->exchange->dense ? remote->dense_count : 0;
    struct reply_reader reader = {call->exchange, remote->schema, call->server,
                                  .dense = shard_dense(call->server, dense_count)};
    for (;;) {
        const void *message;
        if (!rpc_client_receive(remote->rpc, server, WAIT_CHECK_MS, &message, error)) {
            return FAIL_WITHIN(error, "%s", name_of(call).text);
        }
        const Sounder__Reply *piece = message;
        if (!piece) {
            TRY(keep_waiting(call, error));
        } else if (remote->declaring[server]) {
            remote->declaring[server] = false;
        } else if (!reply_reader_add(&reader, piece, remote->rpc, error)) {
            return FAIL_WITHIN(error, "%s", name_of(call).text);
        } else if (!piece->more) {
            if (remote->numbers.pull) {
                remote->kept.held[server][remote->numbers.pull - 1] = piece->kept;
            }
            return true;
        }
    }
}

static bool finish_call(struct server_call *call, struct error *error)
{
    call->wait = wait_begin(&call->remote->deadline);
    call->blame_from_ms = call->wait.start_ms + BLAME_AFTER_MS;
    for (int pause_ms = 0; !read_reply(call, error);
         pause_ms = MIN(2 * pause_ms + 1, WAIT_CHECK_MS)) {
        /* A server that turns us away at once is not asked again at once. */
        poll(NULL, 0, pause_ms);
        TRY(error->status == STATUS_UNAVAILABLE);
        TRY(keep_waiting(call, error));
        TRY(send_request(call, error));
    }
    return true;
}

static bool for_each_server(struct client *client, struct exchange *exchange,
                            bool (*take)(struct server_call *call, struct error *error),
                            struct error *error)
{
    struct remote *remote = (struct remote *)client;
    struct server_call call = {remote, exchange,
                               .server.count = (uint32_t)remote->cluster->endpoints.count};
    for (; call.server.index < call.server.count; call.server.index++) {
        TRY(take(&call, error));
    }
    return true;
}

static bool send_requests(struct client *client, struct exchange *exchange, struct error *error)
{
    struct remote *remote = (struct remote *)client;
    remote->numbers = kept_keys_choose(&remote->kept, remote->schema, exchange);
    bool ok = for_each_server(client, exchange, send_request, error);
    rpc_client_flush(remote->rpc);
    return ok;
}

static bool receive_replies(struct client *client, struct exchange *exchange, struct error *error)
{
    struct remote *remote = (struct remote *)client;
    if (exchange->digest) {
        *exchange->digest = (struct digest){0};
    }
    bool ok = for_each_server(client, exchange, finish_call, error);
    struct rpc_traffic traffic = rpc_client_traffic(remote->rpc);
    remote->round += exchange->push_count > 0;
    client->meter->pushes += exchange->push_count > 0;
    client->meter->bytes_sent += traffic.bytes_sent - remote->metered.bytes_sent;
    client->meter->bytes_received += traffic.bytes_received - remote->metered.bytes_received;
    remote->metered = traffic;
    if (ok && remote->numbers.pull) {
        ok = kept_keys_store(&remote->kept, remote->numbers.pull, remote->schema, &exchange->pulls,
                             error);
    }
    if (!ok) {
        memset(remote->kept.held, false, sizeof remote->kept.held);
    }
    return ok;
}

static struct client *fork_remote(struct client *client, struct error *error)
{
    struct remote *remote = (struct remote *)client;
    return client_create_remote(remote->cluster, remote->precision, remote->schema, remote->member,
                                client->meter, error);
}

static void destroy(struct client *client)
{
    rpc_client_destroy(((struct remote *)client)->rpc);
    kept_keys_close(&((struct remote *)client)->kept);
    declaration_close(&((struct remote *)client)->declaration);
    free(client);
}

struct client *client_create_remote(const struct cluster_settings *cluster,
                                    enum precision precision, const struct schema *schema,
                                    struct member *member, struct meter *meter, struct error *error)
{
    static const struct client_ops OPS = {send_requests, receive_replies, fork_remote, destroy};
    struct remote *remote = allocate(1, sizeof *remote, error);
    if (!remote) {
        return NULL;
    }
    struct rpc_peers peers = {cluster->endpoints.items, cluster->endpoints.count,
                              cluster->credentials, NULL};
    struct deadline alone = {.timeout_ms = cluster_timeout_ms(cluster)};
    *remote = (struct remote){.client = {.ops = &OPS, .meter = meter},
                              .cluster = cluster,
                              .precision = precision,
                              .schema = schema,
                              .member = member,
                              .deadline = member ? *member_deadline(member) : alone,
                              .rpc = rpc_client_create(&RPC_EXCHANGE, peers, error)};
    if (!remote->rpc) {
        free(remote);
        return NULL;
    }
    if (!schema) {
        return &remote->client;
    }
    Sounder__Declaration *declaration = &remote->declaration.message;
    if (!declaration_init(&remote->declaration, schema, error)) {
        destroy(&remote->client);
        return NULL;
    }
    remote->dense_count = schema_dense_count(schema);
    declaration->job_name = (char *)cluster->job_name;
    declaration->servers = (uint32_t)cluster->endpoints.count;
    declaration->generation = member ? member_generation(member) : 0;
    declaration->assignment = member ? member_assignment(member).number : 0;
    if (member && !declaration->generation) {
        destroy(&remote->client);
        error_set(error, STATUS_FAILED, "the job has ended");
        return NULL;
    }
    if (cluster->mode == MODE_SYNC) {
        declaration->slices = (uint32_t)cluster->slices;
    } else {
        declaration->sender = random_identity();
    }
    return &remote->client;
}
