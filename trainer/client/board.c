#include "trainer/client/board.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/rpc/client.h"

struct board {
    const struct job *job;
    struct member *member;
    uint64_t generation;
    struct rpc_client *rpc;
};

struct board *board_create(const struct job *job, struct member *member, struct error *error)
{
    struct board *board = allocate(1, sizeof *board, error);
    if (!board) {
        return NULL;
    }
    *board = (struct board){
        job, member, member_generation(member),
        rpc_client_create(&RPC_VISIT,
                          (struct rpc_peers){job->endpoints.items, 1, job->credentials, NULL},
                          error)};
    if (!board->rpc) {
        free(board);
        return NULL;
    }
    return board;
}

void board_destroy(struct board *board)
{
    if (board) {
        rpc_client_destroy(board->rpc);
        free(board);
    }
}

/* The errand is sent again if the stream breaks. */
static const Sounder__Note *run_errand(struct board *board, Sounder__Errand *errand,
                                       struct error *error)
{
    const struct patience *patience = member_patience(board->member);
    struct wait wait = wait_begin(patience);
    uint64_t due_ms = wait.start_ms + errand->wait_ms + WAIT_CHECK_MS;
    errand->generation = board->generation;
    bool ok = rpc_client_send(board->rpc, 0, errand, error);
    while (ok) {
        const void *note;
        if (!rpc_client_receive(board->rpc, 0, WAIT_CHECK_MS, &note, error)) {
            poll(NULL, 0, WAIT_CHECK_MS);
            ok = error->status == STATUS_UNAVAILABLE &&
                 rpc_client_send(board->rpc, 0, errand, error);
        } else if (note) {
            return note;
        }
        wait = clock_ms() < due_ms ? wait_begin(patience) : wait;
        ok = ok && wait_continue(&wait, "pserver 0", error);
    }
    return NULL;
}

bool board_post(struct board *board, uint64_t topic, struct span content, struct error *error)
{
    Sounder__Note piece = SOUNDER__NOTE__INIT;
    Sounder__Errand errand = SOUNDER__ERRAND__INIT;
    piece.topic = topic;
    piece.size = content.length;
    errand.trainer = (uint32_t)board->job->trainer_id;
    errand.post = &piece;
    for (; errand.offset < content.length; errand.offset += piece.content.len) {
        piece.content = (ProtobufCBinaryData){MIN(content.length - errand.offset, NOTE_PIECE_BYTES),
                                              (uint8_t *)content.bytes + errand.offset};
        if (!run_errand(board, &errand, error)) {
            return false;
        }
    }
    return true;
}

bool board_read(struct board *board, struct board_query query, uint64_t *topic,
                struct chars *content, struct error *error)
{
    Sounder__Errand errand = SOUNDER__ERRAND__INIT;
    errand.trainer = query.trainer;
    errand.topic = query.topic;
    errand.other = query.other;
    errand.wait_ms = query.wait_ms;
    for (content->count = 0;; errand.offset = content->count) {
        const Sounder__Note *piece = run_errand(board, &errand, error);
        if (!piece || !ARRAY_APPEND(content, piece->content.data, piece->content.len, error)) {
            return false;
        }
        *topic = piece->topic;
        if (content->count >= piece->size) {
            return true;
        }
        errand.topic = piece->topic;
        errand.other = false;
        errand.wait_ms = 0;
    }
}
