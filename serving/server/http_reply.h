/* Writes the bodies of the HTTP server's replies. It does no I/O. */
#pragma once

#include "serving/server/http_request.h"

/* A zeroed one is empty; its owner frees `body.items`. Each function below replaces what it holds.
 * One that runs out of memory leaves status 500 and no body. */
struct http_reply {
    unsigned status;
    const char *content_type;
    struct chars body;
    size_t json_bytes; /* if binary data follows the JSON; otherwise 0 */
};

/* Takes over `value`, which may be NULL for want of memory. */
void http_reply_json(struct http_reply *reply, unsigned status, json_t *value);

void http_reply_error(struct http_reply *reply, const struct error *error);

void http_reply_metadata(struct http_reply *reply, struct span model_name, uint64_t version,
                         const struct model_metadata *metadata);

void http_reply_scores(struct http_reply *reply, struct span model_name,
                       const struct http_request *request, const struct inference_reply *scores);
