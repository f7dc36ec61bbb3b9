/* Typed contents are rewritten in the raw form, so that the scorer knows only that one. */
#include "serving/server/grpc_request.h"

#include <inttypes.h>
#include <string.h>

#include "proto/inference.pb-c.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw contents are little-endian");

typedef Inference__ModelInferRequest__InferInputTensor InputMessage;
typedef Inference__ModelInferRequest__InferRequestedOutputTensor OutputMessage;

enum {
    BLOCK_BYTES = 64 << 10,
    /* A field of two bytes unpacks into dozens, so the message's own limit is not enough. */
    UNPACKED_BYTES_MAX = 8 * REQUEST_BYTES_MAX,
};

struct memory_block {
    struct memory_block *next;
    size_t used;
    size_t capacity;
    _Alignas(uint64_t) char bytes[];
};

static void *take_memory(void *context, size_t bytes)
{
    struct grpc_request *memory = context;
    struct memory_block *block = memory->blocks;
    bytes = roundup(bytes, sizeof(uint64_t));
    if (!block || bytes > block->capacity - block->used) {
        size_t capacity = MAX(bytes, BLOCK_BYTES);
        bool fits = capacity <= UNPACKED_BYTES_MAX - memory->bytes;
        block = fits ? malloc(sizeof *block + capacity) : NULL;
        if (!block) {
            memory->is_exhausted = true;
            return NULL;
        }
        *block = (struct memory_block){.next = memory->blocks, .capacity = capacity};
        memory->blocks = block;
        memory->bytes += capacity;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

static void keep_memory(void *context, void *bytes)
{
    (void)context;
    (void)bytes;
}

static bool fail_exhausted(struct error *error)
{
    return FAIL(error, STATUS_TOO_LARGE,
                "the request takes more than %d MiB to unpack; send raw_input_contents",
                UNPACKED_BYTES_MAX >> 20);
}

/* The field of InferTensorContents that holds one type. */
struct typed_field {
    const char *name; /* NULL if there is none */
    const void *items;
    size_t count;
    size_t item_bytes;
};

#define TYPED_FIELD(contents, field)                                        \
    ((struct typed_field){#field, (contents)->field, (contents)->n_##field, \
                          sizeof *(contents)->field})

static struct typed_field field_for(const Inference__InferTensorContents *contents,
                                    enum tensor_type type)
{
    switch (type) {
    case TENSOR_BOOL:
        return TYPED_FIELD(contents, bool_contents);
    case TENSOR_UINT8:
    case TENSOR_UINT16:
    case TENSOR_UINT32:
        return TYPED_FIELD(contents, uint_contents);
    case TENSOR_UINT64:
        return TYPED_FIELD(contents, uint64_contents);
    case TENSOR_INT8:
    case TENSOR_INT16:
    case TENSOR_INT32:
        return TYPED_FIELD(contents, int_contents);
    case TENSOR_INT64:
        return TYPED_FIELD(contents, int64_contents);
    case TENSOR_FP32:
        return TYPED_FIELD(contents, fp32_contents);
    case TENSOR_FP64:
        return TYPED_FIELD(contents, fp64_contents);
    case TENSOR_BYTES:
        return TYPED_FIELD(contents, bytes_contents);
    default:
        return (struct typed_field){0};
    }
}

static size_t count_elements(const Inference__InferTensorContents *contents)
{
    if (!contents) {
        return 0;
    }
    return contents->n_bool_contents + contents->n_int_contents + contents->n_int64_contents +
           contents->n_uint_contents + contents->n_uint64_contents + contents->n_fp32_contents +
           contents->n_fp64_contents + contents->n_bytes_contents;
}

static bool join_strings(struct grpc_request *memory, struct typed_field field,
                         struct input_tensor *tensor, struct error *error)
{
    const ProtobufCBinaryData *strings = field.items;
    size_t bytes = 0;
    for (size_t i = 0; i < field.count; i++) {
        bytes += sizeof(uint32_t) + strings[i].len;
    }
    char *at = take_memory(memory, bytes);
    if (!at) {
        return fail_exhausted(error);
    }
    tensor->contents = (struct span){at, bytes};
    for (size_t i = 0; i < field.count; i++) {
        uint32_t length = (uint32_t)strings[i].len;
        memcpy(at, &length, sizeof length);
        array_copy(at, sizeof length, strings[i].data, length, 1);
        at += sizeof length + length;
    }
    return true;
}

/* For the types of one or two bytes, which travel in four. */
static bool narrow_integers(struct grpc_request *memory, struct typed_field field,
                            struct input_tensor *tensor, struct error *error)
{
    const struct tensor_type_facts *facts = &TENSOR_TYPE_FACTS[tensor->type];
    bool is_signed = tensor->type == TENSOR_INT8 || tensor->type == TENSOR_INT16;
    int64_t range = INT64_C(1) << (8 * facts->bytes);
    int64_t least = is_signed ? -range / 2 : 0;
    char *narrow = take_memory(memory, field.count * facts->bytes);
    if (!narrow) {
        return fail_exhausted(error);
    }
    for (size_t i = 0; i < field.count; i++) {
        int64_t value = is_signed ? (int64_t)((const int32_t *)field.items)[i]
                                  : (int64_t)((const uint32_t *)field.items)[i];
        if (value < least || value >= least + range) {
            return FAIL(error, STATUS_INVALID, "input %s: %" PRId64 " does not fit in %s",
                        span_quote(tensor->name).text, value, facts->name);
        }
        memcpy(narrow + i * facts->bytes, &value, facts->bytes);
    }
    tensor->contents = (struct span){narrow, field.count * facts->bytes};
    return true;
}

static bool read_typed_contents(struct grpc_request *memory,
                                const Inference__InferTensorContents *contents,
                                struct input_tensor *tensor, struct error *error)
{
    const struct tensor_type_facts *facts = &TENSOR_TYPE_FACTS[tensor->type];
    size_t count = count_elements(contents);
    if (count == 0) {
        return true;
    }
    struct typed_field field = field_for(contents, tensor->type);
    if (field.count != count) {
        return FAIL(error, STATUS_INVALID, "input %s is %s, so its values belong in %s",
                    span_quote(tensor->name).text, facts->name,
                    field.name ? field.name : "raw_input_contents");
    }
    if (tensor->type == TENSOR_BYTES) {
        return join_strings(memory, field, tensor, error);
    }
    if (field.item_bytes != facts->bytes) {
        return narrow_integers(memory, field, tensor, error);
    }
    tensor->contents = (struct span){field.items, count * facts->bytes};
    return true;
}

/* To pass over one of these would give the client something else than it asked for. */
static bool check_parameter(const char *role, const char *tensor, const char *key,
                            struct error *error)
{
    if (strcmp(key, "shared_memory_region") == 0 || strcmp(key, "classification") == 0) {
        return FAIL(error, STATUS_INVALID, "%s %s: the parameter %s is not supported", role,
                    span_quote(span_of(tensor)).text, key);
    }
    return true;
}

/* `raw` is NULL if the request has typed contents. */
static bool read_input(struct grpc_request *memory, const InputMessage *input,
                       const ProtobufCBinaryData *raw, struct input_tensor *tensor,
                       struct error *error)
{
    *tensor = (struct input_tensor){
        .name = span_of(input->name), .dimensions = input->n_shape, .contents = span_of("")};
    TRY(tensor_type_parse(tensor->name, span_of(input->datatype), &tensor->type, error));
    for (size_t i = 0; i < MIN(input->n_shape, TENSOR_DIMENSIONS_MAX); i++) {
        tensor->shape[i] = input->shape[i];
    }
    for (size_t i = 0; i < input->n_parameters; i++) {
        TRY(check_parameter("input", input->name, input->parameters[i]->key, error));
    }
    if (!raw) {
        return read_typed_contents(memory, input->contents, tensor, error);
    }
    if (count_elements(input->contents) > 0) {
        return FAIL(error, STATUS_INVALID,
                    "input %s has typed contents, in a request with raw_input_contents",
                    span_quote(tensor->name).text);
    }
    if (raw->len > 0) {
        tensor->contents = (struct span){(const char *)raw->data, raw->len};
    }
    return true;
}

static bool read_message(struct grpc_request *memory, const Inference__ModelInferRequest *message,
                         struct inference_request *request, struct error *error)
{
    size_t raw_count = message->n_raw_input_contents;
    if (message->n_inputs > REQUEST_TENSORS_MAX || message->n_outputs > REQUEST_TENSORS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the request has more than %d inputs or outputs",
                    REQUEST_TENSORS_MAX);
    }
    if (raw_count > 0 && raw_count != message->n_inputs) {
        return FAIL(error, STATUS_INVALID, "the request has %zu input%s but %zu raw_input_contents",
                    message->n_inputs, text_plural(message->n_inputs), raw_count);
    }
    memory->id = message->id;
    request->model_name = span_of(message->model_name);
    request->model_version = span_of(message->model_version);
    TRY(ARRAY_RESIZE(&request->inputs, message->n_inputs, error));
    for (size_t i = 0; i < message->n_inputs; i++) {
        const ProtobufCBinaryData *raw = raw_count ? &message->raw_input_contents[i] : NULL;
        TRY(read_input(memory, message->inputs[i], raw, &request->inputs.items[i], error));
    }
    for (size_t i = 0; i < message->n_outputs; i++) {
        const OutputMessage *output = message->outputs[i];
        for (size_t j = 0; j < output->n_parameters; j++) {
            TRY(check_parameter("output", output->name, output->parameters[j]->key, error));
        }
        TRY(ARRAY_PUSH(&request->outputs, span_of(output->name), error));
    }
    return true;
}

bool grpc_request_read(struct grpc_request *memory, struct span packed,
                       struct inference_request *request, struct error *error)
{
    ProtobufCAllocator allocator = {take_memory, keep_memory, memory};
    const Inference__ModelInferRequest *message = inference__model_infer_request__unpack(
        &allocator, packed.length, (const uint8_t *)packed.bytes);
    if (!message && memory->is_exhausted) {
        return fail_exhausted(error);
    }
    if (!message) {
        return FAIL(error, STATUS_INVALID, "the message is not a ModelInferRequest");
    }
    return read_message(memory, message, request, error);
}

void grpc_request_close(struct grpc_request *memory, struct inference_request *request)
{
    while (memory->blocks) {
        struct memory_block *block = memory->blocks;
        memory->blocks = block->next;
        free(block);
    }
    free(request->inputs.items);
    free(request->outputs.items);
}
