#include "trainer/client/evaluation_client.h"

#include <poll.h>

#include "common/cluster/pieces.h"
#include "common/rpc/client.h"

struct evaluation_client {
    const struct cluster_settings *cluster;
    struct member *member;
    uint64_t generation;
    struct rpc_client *rpc;
};

struct evaluation_client *evaluation_client_create(const struct cluster_settings *cluster,
                                                   struct member *member, struct error *error)
{
    struct evaluation_client *evaluations = allocate(1, sizeof *evaluations, error);
    if (!evaluations) {
        return NULL;
    }
    struct rpc_peers peers = {cluster->endpoints.items, 1, cluster->credentials, NULL};
    *evaluations = (struct evaluation_client){cluster, member, member_generation(member),
                                              rpc_client_create(&RPC_EVALUATION, peers, error)};
    if (!evaluations->rpc) {
        free(evaluations);
        return NULL;
    }
    return evaluations;
}

void evaluation_client_destroy(struct evaluation_client *evaluations)
{
    if (evaluations) {
        rpc_client_destroy(evaluations->rpc);
        free(evaluations);
    }
}

/* The request is sent again if the stream breaks. */
static bool run_request(struct evaluation_client *evaluations, Sounder__Errand *request,
                        const void **reply, struct error *error)
{
    const struct deadline *deadline = member_deadline(evaluations->member);
    struct wait wait = wait_begin(deadline);
    uint64_t due_ms = wait.start_ms + request->wait_ms + WAIT_CHECK_MS;
    request->generation = evaluations->generation;
    request->assignment = member_assignment(evaluations->member).number;
    TRY(rpc_client_send(evaluations->rpc, 0, request, error));
    for (;;) {
        if (!rpc_client_receive(evaluations->rpc, 0, WAIT_CHECK_MS, reply, error)) {
            poll(NULL, 0, WAIT_CHECK_MS);
            TRY(error->status == STATUS_UNAVAILABLE);
            TRY(rpc_client_send(evaluations->rpc, 0, request, error));
        } else if (*reply) {
            return true;
        }
        wait = clock_ms() < due_ms ? wait_begin(deadline) : wait;
        TRY(wait_continue(&wait, "pserver 0", error));
    }
}

bool evaluation_client_post(struct evaluation_client *evaluations, uint64_t topic,
                            struct span content, struct error *error)
{
    Sounder__Note piece = SOUNDER__NOTE__INIT;
    Sounder__Errand request = SOUNDER__ERRAND__INIT;
    piece.topic = topic;
    piece.size = content.length;
    request.trainer = member_assignment(evaluations->member).rank.index;
    request.post = &piece;
    for (; request.offset < content.length; request.offset += piece.content.len) {
        piece.content.data = (uint8_t *)content.bytes + request.offset;
        piece.content.len =
            MIN(content.length - request.offset, piece_bytes_for(evaluations->cluster));
        TRY(run_request(evaluations, &request, &(const void *){NULL}, error));
    }
    return true;
}

bool evaluation_client_read(struct evaluation_client *evaluations, struct evaluation_query query,
                            uint64_t *topic, struct chars *content, struct error *error)
{
    Sounder__Errand request = SOUNDER__ERRAND__INIT;
    request.trainer = query.trainer;
    request.topic = query.topic;
    request.other = query.other;
    request.wait_ms = query.wait_ms;
    for (content->count = 0;; request.offset = content->count) {
        const void *reply;
        TRY(run_request(evaluations, &request, &reply, error));
        const Sounder__Note *piece = reply;
        TRY(ARRAY_APPEND(content, piece->content.data, piece->content.len, error));
        *topic = piece->topic;
        if (content->count >= piece->size) {
            return true;
        }
        request.topic = piece->topic;
        request.other = false;
        request.wait_ms = 0;
    }
}
