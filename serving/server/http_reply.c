#include "serving/server/http_reply.h"

#include <microhttpd.h>

#include "common/base/json.h"

static void fail_for_memory(struct http_reply *reply)
{
    reply->status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    reply->body.count = 0;
    reply->json_bytes = 0;
}

static int append(const char *bytes, size_t length, void *context)
{
    struct chars *body = context;
    struct error error;
    return ARRAY_APPEND(body, bytes, length, &error) ? 0 : -1;
}

void http_reply_json(struct http_reply *reply, unsigned status, json_t *value)
{
    reply->status = status;
    reply->content_type = "application/json";
    reply->body.count = 0;
    reply->json_bytes = 0;
    if (!value || json_dump_callback(value, append, &reply->body, JSON_COMPACT) != 0 ||
        append("\n", 1, &reply->body) != 0) {
        fail_for_memory(reply);
    }
    json_decref(value);
}

static unsigned http_status_of(enum status status)
{
    switch (status) {
    case STATUS_INVALID:
    case STATUS_REFUSED:
        return MHD_HTTP_BAD_REQUEST;
    case STATUS_DENIED:
        return MHD_HTTP_UNAUTHORIZED;
    case STATUS_NO_SERVICE:
        return MHD_HTTP_NOT_FOUND;
    case STATUS_NO_METHOD:
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    case STATUS_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case STATUS_UNAVAILABLE:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

/* Jansson takes only UTF-8, and a message or a column's name may hold any bytes. */
static json_t *printable_string(struct span text)
{
    char copy[ERROR_MESSAGE_BYTES];
    text_format(copy, sizeof copy, "%.*s", (int)text.length, text.bytes);
    text_make_printable(copy);
    return json_string(copy);
}

void http_reply_error(struct http_reply *reply, const struct error *error)
{
    http_reply_json(reply, http_status_of(error->status),
                    json_pack("{so}", "error", printable_string(span_of(error->message))));
}

static json_t *version_string(uint64_t version)
{
    return json_sprintf("%ju", (uintmax_t)version);
}

/* Takes over both. Returns the array, or NULL if either is missing. */
static json_t *extended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) != 0) {
        json_decref(array);
        return NULL;
    }
    return array;
}

static json_t *describe_tensors(const struct tensor_metadata *tensors, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct tensor_metadata *tensor = &tensors[i];
        json_t *shape = tensor->width == 1 ? json_pack("[i]", -1)
                                           : json_pack("[iI]", -1, (json_int_t)tensor->width);
        list = extended(list, json_pack("{so ss so}", "name",
                                        printable_string(span_of(tensor->name)), "datatype",
                                        TENSOR_TYPE_FACTS[tensor->type].name, "shape", shape));
    }
    return list;
}

void http_reply_metadata(struct http_reply *reply, struct span model_name, uint64_t version,
                         const struct model_metadata *metadata)
{
    json_t *inputs = describe_tensors(metadata->inputs.items, metadata->inputs.count);
    json_t *outputs = describe_tensors(metadata->outputs.items, metadata->outputs.count);
    http_reply_json(reply, MHD_HTTP_OK,
                    json_pack("{so s[o] ss so so}", "name", printable_string(model_name),
                              "versions", version_string(version), "platform", "sounder", "inputs",
                              inputs, "outputs", outputs));
}

/* The reply's outputs are in the order in which the request names them. */
static bool is_binary(const struct http_request *request, size_t output)
{
    return output < request->output_wants_binary.count ? request->output_wants_binary.items[output]
                                                       : request->wants_binary;
}

static json_t *describe_output(const struct inference_reply *scores, size_t output, bool binary)
{
    const char *name = scores->outputs.items[output].name;
    json_int_t examples = (json_int_t)scores->examples;
    json_t *value = binary ? json_pack("{sI}", "binary_data_size", examples * 8) : json_array();
    for (size_t i = 0; !binary && i < scores->examples; i++) {
        value = extended(value, json_figure(scores->values.items[output * scores->examples + i]));
    }
    return json_pack("{so ss s[I] so}", "name", printable_string(span_of(name)), "datatype", "FP64",
                     "shape", examples, binary ? "parameters" : "data", value);
}

void http_reply_scores(struct http_reply *reply, struct span model_name,
                       const struct http_request *request, const struct inference_reply *scores)
{
    json_t *outputs = json_array();
    for (size_t i = 0; i < scores->outputs.count; i++) {
        outputs = extended(outputs, describe_output(scores, i, is_binary(request, i)));
    }
    http_reply_json(reply, MHD_HTTP_OK,
                    json_pack("{so so ss* s{sI} so}", "model_name", printable_string(model_name),
                              "model_version", version_string(scores->version), "id",
                              request->id.bytes, "parameters", "step", (json_int_t)scores->step,
                              "outputs", outputs));
    size_t json_bytes = reply->body.count;
    for (size_t i = 0; reply->status == MHD_HTTP_OK && i < scores->outputs.count; i++) {
        if (!is_binary(request, i)) {
            continue;
        }
        reply->content_type = "application/octet-stream";
        reply->json_bytes = json_bytes;
        if (scores->examples > 0 &&
            append((const char *)&scores->values.items[i * scores->examples],
                   scores->examples * sizeof(double), &reply->body) != 0) {
            fail_for_memory(reply);
        }
    }
}
