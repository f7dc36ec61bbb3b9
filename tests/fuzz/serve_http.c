/* The input as the body of an HTTP inference request, through scoring and on to the reply. A zero
 * byte ends the JSON, and binary data follows it. */
#include "serving/server/http_reply.h"
#include "tests/fuzz/inference.h"

enum {
    SEED_BYTES = 8192,
    GZIP_MARK = 0x1f
};

static void append_input(char *json, size_t model, const struct tensor_metadata *input)
{
    text_append(json, SEED_BYTES, "{\"name\":\"%s\",\"datatype\":\"%s\",\"shape\":[1,%d],",
                input->name, TENSOR_TYPE_FACTS[input->type].name, (int)input->width);
    if (input->type == TENSOR_BYTES) {
        text_append(json, SEED_BYTES, "\"data\":[\"%s\"]},", seed_text(model, input->name));
        return;
    }
    text_append(json, SEED_BYTES, "\"data\":[[null");
    for (int64_t i = 1; i < input->width; i++) {
        text_append(json, SEED_BYTES, ",1.5");
    }
    text_append(json, SEED_BYTES, "]]},");
}

/* The first input has two examples: in JSON, and then in binary. */
static void write_seeds(size_t model, const struct model_metadata *metadata)
{
    for (int is_binary = 0; is_binary < 2; is_binary++) {
        char json[SEED_BYTES] = "{\"id\":\"a\\n\",\"inputs\":[";
        for (size_t i = 1; i < metadata->inputs.count; i++) {
            append_input(json, model, &metadata->inputs.items[i]);
        }
        text_append(json, sizeof json,
                    "{\"name\":\"%s\",\"datatype\":\"INT16\",\"shape\":[2],%s}],\"outputs\":[{"
                    "\"name\":\"%s\",\"parameters\":{\"binary_data\":%s}}]}",
                    metadata->inputs.items[0].name,
                    is_binary ? "\"parameters\":{\"binary_data_size\":4}" : "\"data\":[1,-2]",
                    metadata->outputs.items[0].name, is_binary ? "true" : "false");
        write_seed(model, is_binary ? "binary" : "json", json, strlen(json) + (is_binary ? 5 : 0));
    }
}

int LLVMFuzzerInitialize(int *argument_count, char ***arguments)
{
    (void)argument_count;
    (void)arguments;
    open_models(write_seeds);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct http_body body = {.is_compressed = length > 0 && bytes[0] == GZIP_MARK};
    const uint8_t *zero = length > 0 && !body.is_compressed ? memchr(bytes, 0, length) : NULL;
    body.has_binary = zero != NULL;
    body.json_bytes = zero ? (size_t)(zero - bytes) : length;
    body.bytes.length = length - body.has_binary;
    char *joined = malloc(body.bytes.length);
    memcpy(joined, bytes, body.json_bytes);
    if (zero) {
        memcpy(joined + body.json_bytes, zero + 1, body.bytes.length - body.json_bytes);
    }
    body.bytes.bytes = joined;

    struct http_request http = {0};
    struct inference_request request = {0};
    struct inference_reply scores = {0};
    struct http_reply reply = {0};
    struct error error = {.message = "the reply could not be written"};
    if (!http_request_read(&http, &request, &body, &error)) {
        check_refusal(&error);
        http_reply_error(&reply, &error);
    } else if (score_request(&request, &scores)) {
        http_reply_scores(&reply, span_of("sounder"), &http, &scores);
    }
    require(reply.status < 500, &error);
    free(reply.body.items);
    inference_reply_close(&scores);
    http_request_close(&http, &request);
    free(joined);
    return 0;
}
