/* Reads a ModelInferRequest of proto/inference.proto. It does no I/O. */
#pragma once

#include "serving/server/inference.h"

/* What a request's spans point into. It starts zeroed. */
struct grpc_request {
    const char *id; /* for the reply */
    struct memory_block *blocks;
    size_t bytes; /* in all blocks */
    bool is_exhausted;
};

/* `packed` is not needed afterwards. *request starts zeroed. Call grpc_request_close() afterwards,
 * also on failure. */
bool grpc_request_read(struct grpc_request *memory, struct span packed,
                       struct inference_request *request, struct error *error);

/* Frees the request's arrays too. */
void grpc_request_close(struct grpc_request *memory, struct inference_request *request);
