/* The input as a ModelInferRequest, through scoring. */
#include "proto/inference.pb-c.h"
#include "serving/server/grpc_request.h"
#include "tests/fuzz/inference.h"

typedef Inference__ModelInferRequest__InferInputTensor InputMessage;

enum {
    SEED_INPUTS_MAX = 64,
    SEED_WIDTH_MAX = 16,
    SEED_BYTES = 8192
};

/* One example of an input, in both forms. */
struct seed_input {
    InputMessage message;
    Inference__InferTensorContents typed;
    int64_t shape[2];
    double numbers[SEED_WIDTH_MAX];
    ProtobufCBinaryData text;
    uint8_t raw_text[64];
};

/* Returns its raw contents. */
static ProtobufCBinaryData fill_input(struct seed_input *seed, size_t model,
                                      const struct tensor_metadata *input)
{
    *seed = (struct seed_input){INFERENCE__MODEL_INFER_REQUEST__INFER_INPUT_TENSOR__INIT,
                                INFERENCE__INFER_TENSOR_CONTENTS__INIT,
                                .shape = {1, MIN(input->width, SEED_WIDTH_MAX)}};
    seed->message.name = (char *)input->name;
    seed->message.datatype = (char *)TENSOR_TYPE_FACTS[input->type].name;
    seed->message.n_shape = COUNT_OF(seed->shape);
    seed->message.shape = seed->shape;
    seed->message.contents = &seed->typed;
    if (input->type != TENSOR_BYTES) {
        seed->typed.n_fp64_contents = (size_t)seed->shape[1];
        seed->typed.fp64_contents = seed->numbers;
        return (ProtobufCBinaryData){(size_t)seed->shape[1] * sizeof(double),
                                     (uint8_t *)seed->numbers};
    }
    struct span text = span_of(seed_text(model, input->name));
    seed->raw_text[0] = (uint8_t)text.length;
    seed->text = (ProtobufCBinaryData){text.length, seed->raw_text + sizeof(uint32_t)};
    memcpy(seed->text.data, text.bytes, text.length);
    seed->typed.n_bytes_contents = 1;
    seed->typed.bytes_contents = &seed->text;
    return (ProtobufCBinaryData){sizeof(uint32_t) + text.length, seed->raw_text};
}

static void write_seeds(size_t model, const struct model_metadata *metadata)
{
    struct seed_input seeds[SEED_INPUTS_MAX];
    InputMessage *inputs[SEED_INPUTS_MAX];
    ProtobufCBinaryData raw[SEED_INPUTS_MAX];
    uint8_t packed[SEED_BYTES];
    Inference__ModelInferRequest request = INFERENCE__MODEL_INFER_REQUEST__INIT;
    request.inputs = inputs;
    request.n_inputs = MIN(metadata->inputs.count, SEED_INPUTS_MAX);
    for (size_t i = 0; i < request.n_inputs; i++) {
        raw[i] = fill_input(&seeds[i], model, &metadata->inputs.items[i]);
        inputs[i] = &seeds[i].message;
    }
    write_seed(model, "typed", packed, inference__model_infer_request__pack(&request, packed));

    /* The first input now has two examples. */
    inputs[0]->datatype = "INT16";
    seeds[0].shape[0] = 2;
    raw[0] = (ProtobufCBinaryData){4, (uint8_t[]){1, 0, 2, 0}};
    for (size_t i = 0; i < request.n_inputs; i++) {
        inputs[i]->contents = NULL;
    }
    request.raw_input_contents = raw;
    request.n_raw_input_contents = request.n_inputs;
    write_seed(model, "raw", packed, inference__model_infer_request__pack(&request, packed));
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
    struct grpc_request memory = {0};
    struct inference_request request = {0};
    struct inference_reply reply = {0};
    struct error error;
    if (grpc_request_read(&memory, (struct span){(const char *)bytes, length}, &request, &error)) {
        score_request(&request, &reply);
    } else {
        check_refusal(&error);
    }
    inference_reply_close(&reply);
    grpc_request_close(&memory, &request);
    return 0;
}
