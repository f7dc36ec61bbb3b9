/* Reads the body of an inference request over HTTP: JSON, and after it any tensors in binary form.
 * It does no I/O. */
#pragma once

#include "serving/server/http_outline.h"
#include "serving/server/inference.h"

/* A body, with what its headers say of it. */
struct http_body {
    struct span bytes;
    bool is_compressed;  /* by gzip or zlib */
    bool has_binary;     /* there is an Inference-Header-Content-Length */
    uint64_t json_bytes; /* that header's value */
};

/* What a struct inference_request points into, and how to reply to it. A zeroed one is empty. */
struct http_request {
    struct span id; /* its `bytes` are NULL if there is none */
    bool wants_binary;
    struct ARRAY_OF(bool) output_wants_binary; /* for each output that it names */

    /* Private. */
    struct chars inflated;
    struct outline outline;
    struct chars contents;
};

/* Fills in request->inputs and request->outputs, which start empty. The body outlives both
 * requests. Call http_request_close() afterwards, also on failure. */
bool http_request_read(struct http_request *http, struct inference_request *request,
                       const struct http_body *body, struct error *error);

/* Leaves both empty. */
void http_request_close(struct http_request *http, struct inference_request *request);
