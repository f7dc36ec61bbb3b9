/* The HTTP server's paths, and the replies to those that need no scoring. */
#pragma once

#include "serving/server/http_reply.h"
#include "serving/server/inference_service.h"

enum endpoint {
    ENDPOINT_NONE,
    ENDPOINT_LIVE,
    ENDPOINT_READY,
    ENDPOINT_SERVER_METADATA,
    ENDPOINT_METRICS,
    ENDPOINT_MODEL_READY,
    ENDPOINT_MODEL_METADATA,
    ENDPOINT_INFER,
};

/* Its spans point into the path. */
struct http_route {
    enum endpoint endpoint;
    struct span model_name;
    struct span model_version;
};

struct http_route http_route_find(const char *path);

/* Fails if there is no such path, or it takes another method. */
bool http_route_check(const struct http_route *route, const char *path, const char *method,
                      struct error *error);

/* For an Allow header. */
const char *http_route_methods(const struct http_route *route);

/* For any endpoint but ENDPOINT_NONE and ENDPOINT_INFER. */
void http_route_answer(const struct http_route *route, struct inference_service *service,
                       struct http_reply *reply);
