#include "serving/server/http_request.h"

#define ZLIB_CONST
#include <zlib.h>

#include "serving/server/http_elements.h"

enum {
    INFLATE_STEP_BYTES = 64 << 10,
    GZIP_OR_ZLIB = MAX_WBITS + 32
};

static bool inflate_all(z_stream *stream, struct chars *output, struct error *error)
{
    int outcome = Z_OK;
    while (outcome == Z_OK) {
        TRY(ARRAY_RESERVE(output, output->count + INFLATE_STEP_BYTES, error));
        stream->next_out = (Bytef *)output->items + output->count;
        stream->avail_out = INFLATE_STEP_BYTES;
        outcome = inflate(stream, Z_NO_FLUSH);
        output->count = stream->total_out;
        if (output->count > REQUEST_BYTES_MAX) {
            return FAIL(error, STATUS_TOO_LARGE, "decompressed, the body has more than %d MiB",
                        REQUEST_BYTES_MAX >> 20);
        }
    }
    if (outcome != Z_STREAM_END || stream->avail_in > 0) {
        return FAIL(error, STATUS_INVALID, "cannot decompress the body: %s",
                    stream->msg ? stream->msg : "it does not end where its compressed data does");
    }
    return true;
}

static bool decompress(struct span input, struct chars *output, struct error *error)
{
    z_stream stream = {.next_in = (const Bytef *)input.bytes, .avail_in = (uInt)input.length};
    if (inflateInit2(&stream, GZIP_OR_ZLIB) != Z_OK) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    bool ok = inflate_all(&stream, output, error);
    inflateEnd(&stream);
    return ok;
}

static struct span span_of_json(const json_t *string)
{
    return (struct span){json_string_value(string), json_string_length(string)};
}

/* NULL if it is absent. Clients that serialise a structure write null for that. */
static const json_t *member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static const json_t *parameter(const json_t *object, const char *key)
{
    return member(member(object, "parameters"), key);
}

/* Leaves *flag alone if the parameter is absent. */
static bool read_flag(const json_t *object, const char *key, bool *flag, struct error *error)
{
    const json_t *value = parameter(object, key);
    if (value && !json_is_boolean(value)) {
        return FAIL(error, STATUS_INVALID, "%s must be true or false", key);
    }
    *flag = value ? json_is_true(value) : *flag;
    return true;
}

static bool take_binary(const json_t *size, struct span *binary, struct span *contents,
                        struct error *error)
{
    json_int_t bytes = json_integer_value(size);
    if (!json_is_integer(size) || bytes < 0) {
        return FAIL(error, STATUS_INVALID, "binary_data_size must be a number of bytes");
    }
    if ((uint64_t)bytes > binary->length) {
        return FAIL(error, STATUS_INVALID,
                    "binary_data_size is %jd, but only %zu bytes of binary data are left after "
                    "Inference-Header-Content-Length",
                    (intmax_t)bytes, binary->length);
    }
    *contents = (struct span){binary->bytes, (size_t)bytes};
    *binary = (struct span){binary->bytes + bytes, binary->length - (size_t)bytes};
    return true;
}

/* http->contents may yet move, so a tensor whose elements go there gets only their length. */
static bool read_contents(struct http_request *http, const json_t *object, struct span *binary,
                          struct input_tensor *tensor, struct error *error)
{
    struct span shape = outline_array(&http->outline, object, "shape");
    if (shape.length == 0) {
        return FAIL(error, STATUS_INVALID, "it needs a \"shape\", which is an array");
    }
    TRY(elements_read_shape(shape, tensor, error));
    if (parameter(object, "shared_memory_region")) {
        return FAIL(error, STATUS_INVALID, "this server reads no shared memory");
    }
    const json_t *size = parameter(object, "binary_data_size");
    struct span data = outline_array(&http->outline, object, "data");
    if (size && data.length > 0) {
        return FAIL(error, STATUS_INVALID, "it has both \"data\" and binary_data_size");
    }
    if (size) {
        return take_binary(size, binary, &tensor->contents, error);
    }
    if (data.length == 0) {
        return FAIL(error, STATUS_INVALID,
                    "it needs \"data\", which is an array, or else binary_data_size");
    }
    size_t before = http->contents.count;
    TRY(elements_read_data(data, tensor, &http->contents, error));
    tensor->contents = (struct span){NULL, http->contents.count - before};
    return true;
}

static bool read_input(struct http_request *http, const json_t *object, size_t index,
                       struct span *binary, struct input_tensor *tensor, struct error *error)
{
    *tensor = (struct input_tensor){.name = span_of_json(member(object, "name"))};
    if (!tensor->name.bytes) {
        return FAIL(error, STATUS_INVALID, "inputs[%zu] must be an object with a \"name\"", index);
    }
    struct span type = span_of_json(member(object, "datatype"));
    if (!type.bytes) {
        return FAIL(error, STATUS_INVALID, "input %s: it needs a \"datatype\", such as BYTES",
                    span_quote(tensor->name).text);
    }
    TRY(tensor_type_parse(tensor->name, type, &tensor->type, error));
    if (!read_contents(http, object, binary, tensor, error)) {
        return FAIL_WITHIN(error, "input %s", span_quote(tensor->name).text);
    }
    return true;
}

static bool check_list(const json_t *list, const char *key, struct error *error)
{
    if (!json_is_array(list)) {
        return FAIL(error, STATUS_INVALID, "the request's \"%s\" must be an array", key);
    }
    if (json_array_size(list) > REQUEST_TENSORS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "a request may have %d %s", REQUEST_TENSORS_MAX, key);
    }
    return true;
}

static bool read_inputs(struct http_request *http, struct inference_request *request,
                        struct span binary, struct error *error)
{
    const json_t *list = member(http->outline.root, "inputs");
    TRY(check_list(list, "inputs", error));
    size_t count = json_array_size(list);
    TRY(ARRAY_RESIZE(&request->inputs, count, error));
    for (size_t i = 0; i < count; i++) {
        TRY(read_input(http, json_array_get(list, i), i, &binary, &request->inputs.items[i],
                       error));
    }
    if (binary.length > 0) {
        return FAIL(error, STATUS_INVALID,
                    "the body has %zu byte%s more than the inputs' binary_data_size add up to",
                    binary.length, text_plural(binary.length));
    }
    const char *next = http->contents.items ? http->contents.items : "";
    for (size_t i = 0; i < count; i++) {
        struct span *contents = &request->inputs.items[i].contents;
        if (!contents->bytes) {
            contents->bytes = next;
            next += contents->length;
        }
    }
    return true;
}

static bool check_output(const json_t *object, bool *wants_binary, struct error *error)
{
    if (json_integer_value(parameter(object, "classification")) != 0 ||
        parameter(object, "shared_memory_region")) {
        return FAIL(error, STATUS_INVALID, "this server has no classification or shared memory");
    }
    return read_flag(object, "binary_data", wants_binary, error);
}

static bool read_outputs(struct http_request *http, struct inference_request *request,
                         struct error *error)
{
    TRY(read_flag(http->outline.root, "binary_data_output", &http->wants_binary, error));
    const json_t *list = member(http->outline.root, "outputs");
    TRY(!list || check_list(list, "outputs", error));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *object = json_array_get(list, i);
        struct span name = span_of_json(member(object, "name"));
        bool wants_binary = http->wants_binary;
        if (!name.bytes) {
            return FAIL(error, STATUS_INVALID, "outputs[%zu] must be an object with a \"name\"", i);
        }
        if (!check_output(object, &wants_binary, error)) {
            return FAIL_WITHIN(error, "output %s", span_quote(name).text);
        }
        TRY(ARRAY_PUSH(&request->outputs, name, error));
        TRY(ARRAY_PUSH(&http->output_wants_binary, wants_binary, error));
    }
    return true;
}

bool http_request_read(struct http_request *http, struct inference_request *request,
                       const struct http_body *body, struct error *error)
{
    struct span whole = body->bytes;
    if (body->is_compressed) {
        TRY(decompress(whole, &http->inflated, error));
        whole = (struct span){http->inflated.items, http->inflated.count};
    }
    uint64_t json_bytes = body->has_binary ? body->json_bytes : whole.length;
    if (json_bytes > whole.length) {
        return FAIL(error, STATUS_INVALID,
                    "Inference-Header-Content-Length is %ju, but the body has only %zu bytes",
                    (uintmax_t)json_bytes, whole.length);
    }
    TRY(outline_read(&http->outline, (struct span){whole.bytes, json_bytes}, error));
    if (!json_is_object(http->outline.root)) {
        return FAIL(error, STATUS_INVALID, "the body must be a JSON object with \"inputs\"");
    }
    const json_t *id = member(http->outline.root, "id");
    if (id && !json_is_string(id)) {
        return FAIL(error, STATUS_INVALID, "the request's \"id\" must be a string");
    }
    http->id = span_of_json(id);
    struct span binary = {whole.bytes + json_bytes, whole.length - json_bytes};
    TRY(read_inputs(http, request, binary, error));
    return read_outputs(http, request, error);
}

void http_request_close(struct http_request *http, struct inference_request *request)
{
    free(http->output_wants_binary.items);
    free(http->inflated.items);
    outline_close(&http->outline);
    free(http->contents.items);
    free(request->inputs.items);
    free(request->outputs.items);
    *http = (struct http_request){0};
    *request = (struct inference_request){0};
}
