#include "serving/server/http_routes.h"

#include <microhttpd.h>
#include <string.h>

#include "common/base/version.h"

/* Moves *rest past `prefix`, if it starts with that. */
static bool take_prefix(const char **rest, const char *prefix)
{
    bool found = strncmp(*rest, prefix, strlen(prefix)) == 0;
    *rest += found ? strlen(prefix) : 0;
    return found;
}

static struct span take_segment(const char **rest)
{
    struct span segment = {*rest, strcspn(*rest, "/")};
    *rest += segment.length;
    return segment;
}

static bool is_path(const char *rest, const char *path)
{
    return take_prefix(&rest, path) && (rest[0] == '\0' || strcmp(rest, "/") == 0);
}

struct http_route http_route_find(const char *path)
{
    static const struct {
        bool follows_model; /* after /v2/models/NAME[/versions/VERSION] */
        const char *path;
        enum endpoint endpoint;
    } PATHS[] = {
        {false, "/v2", ENDPOINT_SERVER_METADATA},
        {false, "/v2/health/live", ENDPOINT_LIVE},
        {false, "/v2/health/ready", ENDPOINT_READY},
        {false, "/metrics", ENDPOINT_METRICS},
        {true, "", ENDPOINT_MODEL_METADATA},
        {true, "/ready", ENDPOINT_MODEL_READY},
        {true, "/infer", ENDPOINT_INFER},
    };
    struct http_route route = {ENDPOINT_NONE, span_of(""), span_of("")};
    bool has_model = take_prefix(&path, "/v2/models/");
    if (has_model) {
        route.model_name = take_segment(&path);
        if (take_prefix(&path, "/versions/")) {
            route.model_version = take_segment(&path);
        }
    }
    for (size_t i = 0; i < COUNT_OF(PATHS); i++) {
        if (PATHS[i].follows_model == has_model && is_path(path, PATHS[i].path)) {
            route.endpoint = PATHS[i].endpoint;
        }
    }
    return route;
}

const char *http_route_methods(const struct http_route *route)
{
    return route->endpoint == ENDPOINT_INFER ? "POST" : "GET, HEAD";
}

bool http_route_check(const struct http_route *route, const char *path, const char *method,
                      struct error *error)
{
    if (route->endpoint == ENDPOINT_NONE) {
        return FAIL(error, STATUS_NO_SERVICE,
                    "there is nothing at %s; see /v2, /v2/models/NAME and /v2/models/NAME/infer",
                    span_quote(span_of(path)).text);
    }
    bool is_allowed = route->endpoint == ENDPOINT_INFER
                          ? strcmp(method, "POST") == 0
                          : strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    if (!is_allowed) {
        return FAIL(error, STATUS_NO_METHOD, "%s takes %s", span_quote(span_of(path)).text,
                    http_route_methods(route));
    }
    return true;
}

static bool answer_metrics(struct inference_service *service, struct http_reply *reply,
                           struct error *error)
{
    reply->status = MHD_HTTP_OK;
    reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
    return inference_service_write_metrics(service, &reply->body, error);
}

static bool answer_model_ready(const struct http_route *route, struct inference_service *service,
                               struct http_reply *reply, struct error *error)
{
    if (!inference_service_check_model(service, route->model_name, route->model_version, error) &&
        error->status != STATUS_UNAVAILABLE) {
        return false;
    }
    bool is_ready = inference_service_is_ready(service);
    http_reply_json(reply, is_ready ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                    json_pack("{ss% sb}", "name", route->model_name.bytes, route->model_name.length,
                              "ready", is_ready));
    return true;
}

static bool answer_model_metadata(const struct http_route *route, struct inference_service *service,
                                  struct http_reply *reply, struct error *error)
{
    struct model_metadata metadata = {0};
    uint64_t version;
    bool ok = inference_service_describe(service, route->model_name, route->model_version,
                                         &metadata, &version, error);
    if (ok) {
        http_reply_metadata(reply, route->model_name, version, &metadata);
    }
    model_metadata_close(&metadata);
    return ok;
}

void http_route_answer(const struct http_route *route, struct inference_service *service,
                       struct http_reply *reply)
{
    struct error error;
    bool ok = true;
    if (route->endpoint == ENDPOINT_LIVE) {
        http_reply_json(reply, MHD_HTTP_OK, json_pack("{sb}", "live", true));
    } else if (route->endpoint == ENDPOINT_READY) {
        bool is_ready = inference_service_is_ready(service);
        http_reply_json(reply, is_ready ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                        json_pack("{sb}", "ready", is_ready));
    } else if (route->endpoint == ENDPOINT_SERVER_METADATA) {
        http_reply_json(reply, MHD_HTTP_OK,
                        json_pack("{ss ss s[s]}", "name", "sounder", "version", SOUNDER_VERSION,
                                  "extensions", "binary_tensor_data"));
    } else if (route->endpoint == ENDPOINT_METRICS) {
        ok = answer_metrics(service, reply, &error);
    } else if (route->endpoint == ENDPOINT_MODEL_READY) {
        ok = answer_model_ready(route, service, reply, &error);
    } else {
        ok = answer_model_metadata(route, service, reply, &error);
    }
    if (!ok) {
        http_reply_error(reply, &error);
    }
}
