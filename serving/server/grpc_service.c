/* gRPC's threads only copy a request's bytes. A scoring thread unpacks them, scores them and sends
 * the reply. The client may leave at any time, so a request belongs to both its call and the queue,
 * and whichever lets go last frees it. */
#include "serving/server/grpc_service.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/thread.h"
#include "common/base/version.h"
#include "common/rpc/server.h"
#include "proto/health.pb-c.h"
#include "proto/inference.pb-c.h"
#include "serving/server/grpc_request.h"

typedef Inference__ModelMetadataResponse__TensorMetadata MetadataMessage;
typedef Inference__ModelInferResponse__InferOutputTensor OutputMessage;
typedef Inference__ModelInferResponse__ParametersEntry ParameterEntry;

enum {
    STREAMS_PER_CONNECTION_MAX = 256,
    BUFFERED_BYTES_MAX = 512 << 20, /* of all requests that are still arriving */
    IDLE_CONNECTION_MS = 300000,
    CORES_PER_THREAD = 4,
};

#define SERVICE_NAME "inference.GRPCInferenceService"

/* ---- Health and metadata ---- */

static bool answer_live(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    (void)message;
    Inference__ServerLiveResponse response = INFERENCE__SERVER_LIVE_RESPONSE__INIT;
    response.live = true;
    return rpc_call_reply(unary->call, &response, error);
}

static bool answer_ready(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    (void)message;
    Inference__ServerReadyResponse response = INFERENCE__SERVER_READY_RESPONSE__INIT;
    response.ready = inference_service_is_ready(unary->context);
    return rpc_call_reply(unary->call, &response, error);
}

static bool answer_model_ready(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    const Inference__ModelReadyRequest *request = message;
    Inference__ModelReadyResponse response = INFERENCE__MODEL_READY_RESPONSE__INIT;
    response.ready = inference_service_is_ready(unary->context) &&
                     inference_service_check_model(unary->context, span_of(request->name),
                                                   span_of(request->version), error);
    return rpc_call_reply(unary->call, &response, error);
}

static bool answer_health(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    const Grpc__Health__V1__HealthCheckRequest *request = message;
    if (*request->service && strcmp(request->service, SERVICE_NAME) != 0) {
        return FAIL(error, STATUS_NO_SERVICE, "this server has no such service");
    }
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = inference_service_is_ready(unary->context)
                          ? GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING
                          : GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__NOT_SERVING;
    return rpc_call_reply(unary->call, &response, error);
}

static bool answer_server_metadata(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    (void)message;
    Inference__ServerMetadataResponse response = INFERENCE__SERVER_METADATA_RESPONSE__INIT;
    response.name = "sounder";
    response.version = SOUNDER_VERSION;
    return rpc_call_reply(unary->call, &response, error);
}

static bool send_model_metadata(struct rpc_call *call, char *name, uint64_t version,
                                struct model_metadata *metadata, struct error *error)
{
    size_t inputs = metadata->inputs.count;
    size_t count = inputs + metadata->outputs.count;
    struct {
        MetadataMessage message;
        int64_t shape[2];
    } *tensors = allocate(count, sizeof *tensors, error);
    MetadataMessage **list = allocate(count, sizeof(MetadataMessage *), error);
    bool ok = tensors && list;
    for (size_t i = 0; ok && i < count; i++) {
        struct tensor_metadata *tensor =
            i < inputs ? &metadata->inputs.items[i] : &metadata->outputs.items[i - inputs];
        list[i] = &tensors[i].message;
        inference__model_metadata_response__tensor_metadata__init(list[i]);
        list[i]->name = tensor->name;
        list[i]->datatype = (char *)TENSOR_TYPE_FACTS[tensor->type].name;
        list[i]->n_shape = tensor->width == 1 ? 1 : 2;
        list[i]->shape = tensors[i].shape;
        tensors[i].shape[0] = -1;
        tensors[i].shape[1] = tensor->width;
    }
    if (ok) {
        char number[INTEGER_BYTES];
        text_format(number, sizeof number, "%" PRIu64, version);
        Inference__ModelMetadataResponse response = INFERENCE__MODEL_METADATA_RESPONSE__INIT;
        response.name = name;
        response.n_versions = 1;
        response.versions = (char *[]){number};
        response.platform = "sounder";
        response.n_inputs = inputs;
        response.inputs = list;
        response.n_outputs = count - inputs;
        response.outputs = list + inputs;
        ok = rpc_call_reply(call, &response, error);
    }
    free(list);
    free(tensors);
    return ok;
}

static bool answer_model_metadata(void *state, const void *message, struct error *error)
{
    const struct rpc_unary *unary = state;
    const Inference__ModelMetadataRequest *request = message;
    struct model_metadata metadata = {0};
    uint64_t version;
    bool ok = inference_service_describe(unary->context, span_of(request->name),
                                         span_of(request->version), &metadata, &version, error) &&
              send_model_metadata(unary->call, request->name, version, &metadata, error);
    model_metadata_close(&metadata);
    return ok;
}

/* ---- ModelInfer ---- */

struct infer_job {
    struct inference_job job; /* first, so that a pointer to it is one to this */
    struct grpc_request memory;
    pthread_mutex_t lock;  /* guards the next two */
    struct rpc_call *call; /* NULL once it is over */
    bool is_done;
    char packed[];
};

struct infer_call {
    struct rpc_unary unary;
    struct infer_job *job; /* NULL unless it was submitted */
    bool has_request;
};

static void destroy_job(struct infer_job *job)
{
    grpc_request_close(&job->memory, &job->job.request);
    inference_reply_close(&job->job.reply);
    pthread_mutex_destroy(&job->lock);
    free(job);
}

static bool read_job(struct inference_job *base, struct error *error)
{
    struct infer_job *job = (struct infer_job *)base;
    return grpc_request_read(&job->memory, (struct span){job->packed, base->bytes}, &base->request,
                             error);
}

static bool send_scores(struct infer_job *job, struct error *error)
{
    struct inference_reply *reply = &job->job.reply;
    size_t count = reply->outputs.count;
    OutputMessage *outputs = allocate(count, sizeof *outputs, error);
    OutputMessage **list = allocate(count, sizeof(OutputMessage *), error);
    ProtobufCBinaryData *contents = allocate(count, sizeof *contents, error);
    int64_t examples = (int64_t)reply->examples;
    bool ok = outputs && list && contents;
    for (size_t i = 0; ok && i < count; i++) {
        list[i] = &outputs[i];
        inference__model_infer_response__infer_output_tensor__init(list[i]);
        outputs[i].name = reply->outputs.items[i].name;
        outputs[i].datatype = (char *)TENSOR_TYPE_FACTS[TENSOR_FP64].name;
        outputs[i].n_shape = 1;
        outputs[i].shape = &examples;
        contents[i].len = reply->examples * sizeof(double);
        contents[i].data = examples ? (uint8_t *)&reply->values.items[i * reply->examples] : NULL;
    }
    if (ok) {
        char number[INTEGER_BYTES];
        text_format(number, sizeof number, "%" PRIu64, reply->version);
        Inference__InferParameter step = INFERENCE__INFER_PARAMETER__INIT;
        step.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM;
        step.int64_param = (int64_t)reply->step;
        ParameterEntry parameter = INFERENCE__MODEL_INFER_RESPONSE__PARAMETERS_ENTRY__INIT;
        parameter.key = "step";
        parameter.value = &step;
        Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
        response.n_parameters = 1;
        response.parameters = (ParameterEntry *[]){&parameter};
        response.model_name = (char *)job->job.request.model_name.bytes; /* a protobuf string */
        response.model_version = number;
        response.id = (char *)job->memory.id;
        response.n_outputs = response.n_raw_output_contents = count;
        response.outputs = list;
        response.raw_output_contents = contents;
        ok = rpc_call_reply(job->call, &response, error);
    }
    free(contents);
    free(list);
    free(outputs);
    return ok;
}

static void finish_job(struct inference_job *base, bool succeeded)
{
    struct infer_job *job = (struct infer_job *)base;
    pthread_mutex_lock(&job->lock);
    bool is_last = !job->call;
    if (job->call && !(succeeded && send_scores(job, &base->error))) {
        rpc_call_fail(job->call, &base->error);
    }
    job->is_done = true;
    pthread_mutex_unlock(&job->lock);
    if (is_last) {
        destroy_job(job);
    }
}

static bool submit_infer(void *state, const void *message, struct error *error)
{
    struct infer_call *infer = state;
    struct rpc_reader packed = *(const struct rpc_reader *)message;
    infer->has_request = true;
    struct infer_job *job = malloc(sizeof *job + packed.left);
    if (!job) {
        inference_service_count_refusal(infer->unary.context, STATUS_FAILED);
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    *job = (struct infer_job){.job = {.bytes = packed.left,
                                      .read = read_job,
                                      .done = finish_job,
                                      .received_s = clock_seconds()},
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .call = infer->unary.call};
    rpc_read(&packed, job->packed, packed.left);
    if (!inference_service_submit(infer->unary.context, &job->job, error)) {
        destroy_job(job);
        return false;
    }
    infer->job = job;
    return true;
}

/* gRPC also closes a call when its deadline passes, or its message is too large. */
static void close_infer(void *state)
{
    struct infer_call *infer = state;
    struct infer_job *job = infer->job;
    if (!infer->has_request) {
        inference_service_count_incomplete(infer->unary.context);
    }
    if (!job) {
        return;
    }
    pthread_mutex_lock(&job->lock);
    bool is_last = job->is_done;
    job->call = NULL;
    job->job.is_abandoned = true;
    pthread_mutex_unlock(&job->lock);
    if (is_last) {
        destroy_job(job);
    }
}

/* ---- The server ---- */

static const struct {
    struct rpc_method method;
    bool (*answer)(void *state, const void *message, struct error *error);
} QUERIES[] = {
    {{"/" SERVICE_NAME "/ServerLive", .request = &inference__server_live_request__descriptor},
     answer_live},
    {{"/" SERVICE_NAME "/ServerReady", .request = &inference__server_ready_request__descriptor},
     answer_ready},
    {{"/" SERVICE_NAME "/ModelReady", .request = &inference__model_ready_request__descriptor},
     answer_model_ready},
    {{"/" SERVICE_NAME "/ServerMetadata",
      .request = &inference__server_metadata_request__descriptor},
     answer_server_metadata},
    {{"/" SERVICE_NAME "/ModelMetadata", .request = &inference__model_metadata_request__descriptor},
     answer_model_metadata},
    {{"/grpc.health.v1.Health/Check",
      .request = &grpc__health__v1__health_check_request__descriptor},
     answer_health},
};

static const struct rpc_method MODEL_INFER = {.path = "/" SERVICE_NAME "/ModelInfer"};

struct grpc_service {
    struct rpc_service hooks[1 + COUNT_OF(QUERIES)];
    struct rpc_server *rpc;
};

static void count_denial(void *context)
{
    inference_service_count_refusal(context, STATUS_DENIED);
}

struct grpc_service *grpc_service_create(const struct resolution *addresses,
                                         const struct credentials *credentials,
                                         struct inference_service *service,
                                         uint64_t call_timeout_ms, struct error *error)
{
    struct grpc_service *server = allocate(1, sizeof *server, error);
    if (!server) {
        return NULL;
    }
    server->hooks[0] = (struct rpc_service){.method = &MODEL_INFER,
                                            .is_unary = true,
                                            .context = service,
                                            .state_bytes = sizeof(struct infer_call),
                                            .open = rpc_unary_open,
                                            .receive = submit_infer,
                                            .close = close_infer};
    for (size_t i = 0; i < COUNT_OF(QUERIES); i++) {
        server->hooks[1 + i] = (struct rpc_service){.method = &QUERIES[i].method,
                                                    .is_unary = true,
                                                    .context = service,
                                                    .state_bytes = sizeof(struct rpc_unary),
                                                    .open = rpc_unary_open,
                                                    .receive = QUERIES[i].answer};
    }
    struct rpc_server_config config = {.services = server->hooks,
                                       .service_count = COUNT_OF(server->hooks),
                                       .threads = 1 + thread_usable_cores() / CORES_PER_THREAD,
                                       .message_bytes_max = REQUEST_BYTES_MAX,
                                       .streams_max = STREAMS_PER_CONNECTION_MAX,
                                       .buffered_bytes_max = BUFFERED_BYTES_MAX,
                                       .call_timeout_ms = call_timeout_ms,
                                       .idle_timeout_ms = IDLE_CONNECTION_MS,
                                       .no_method = "this server has no such method",
                                       .on_denial = count_denial,
                                       .context = service};
    server->rpc = rpc_server_create(addresses, credentials, &config, error);
    if (!server->rpc) {
        free(server);
        return NULL;
    }
    return server;
}

void grpc_service_tick(struct grpc_service *server)
{
    rpc_server_tick(server->rpc);
}

void grpc_service_drain(struct grpc_service *server, uint64_t timeout_ms)
{
    rpc_server_drain(server->rpc, timeout_ms);
}

void grpc_service_destroy(struct grpc_service *server)
{
    if (server) {
        rpc_server_destroy(server->rpc);
        free(server);
    }
}
