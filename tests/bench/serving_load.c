/* serving_load ADDRESS LINES SECONDS [RATE]: sends Criteo lines to sounder serve over gRPC, 512 to
 * a request, with every column in full. Without RATE it keeps a few calls open at all times. With
 * it, so many requests a second leave on a fixed schedule, and a latency counts from when its
 * request was due. It prints "ready" once it has connected, and at the end a line of JSON.
 *
 * Each call is one batch of operations, as a stock client's is. common/rpc's client has only
 * streams, so this uses gRPC's core. */
#include <grpc/byte_buffer_reader.h>
#include <grpc/support/time.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/rpc/internal.h"
#include "proto/inference.pb-c.h"

enum {
    CANDIDATES = 512,
    NUMBERS = 13,
    COLUMNS = NUMBERS + 26,
    OPEN_CALLS = 6,
};

struct call {
    grpc_call *call;
    double due_s;
    grpc_byte_buffer *request, *reply;
    grpc_metadata_array greeting, trailers;
    grpc_status_code status;
    grpc_slice details;
};

struct sighting {
    uint64_t version;
    double at_s; /* of its first reply, by CLOCK_MONOTONIC */
};

struct load {
    grpc_channel *channel;
    grpc_completion_queue *queue;
    struct ARRAY_OF(grpc_slice) requests;
    size_t sent;
    size_t open;
    size_t failures;
    struct doubles latencies_s;
    struct ARRAY_OF(struct sighting) sightings;
};

static bool add_line(struct span line, struct chars contents[COLUMNS], struct error *error)
{
    struct span cell;
    span_split(&line, '\t', &cell);
    for (size_t c = 0; c < COLUMNS; c++) {
        if (!span_split(&line, '\t', &cell)) {
            return FAIL(error, STATUS_INVALID, "a line is not Criteo's");
        }
        cell = span_trim(cell);
        double number;
        uint32_t length = (uint32_t)cell.length;
        if (c < NUMBERS) {
            number = span_to_double(cell, &number) ? number : NAN;
            TRY(ARRAY_APPEND(&contents[c], &number, sizeof number, error));
        } else {
            TRY(ARRAY_APPEND(&contents[c], &length, sizeof length, error));
            TRY(ARRAY_APPEND(&contents[c], cell.bytes, cell.length, error));
        }
    }
    return true;
}

/* Empties `contents`. */
static bool add_request(struct load *load, struct chars contents[COLUMNS], struct error *error)
{
    Inference__ModelInferRequest request = INFERENCE__MODEL_INFER_REQUEST__INIT;
    Inference__ModelInferRequest__InferInputTensor tensors[COLUMNS];
    Inference__ModelInferRequest__InferInputTensor *inputs[COLUMNS];
    ProtobufCBinaryData raw[COLUMNS];
    char names[COLUMNS][8];
    int64_t shape = CANDIDATES;
    for (size_t c = 0; c < COLUMNS; c++) {
        text_format(names[c], sizeof names[c], "%c%zu", c < NUMBERS ? 'I' : 'C',
                    c < NUMBERS ? c + 1 : c + 1 - NUMBERS);
        inputs[c] = &tensors[c];
        inference__model_infer_request__infer_input_tensor__init(inputs[c]);
        tensors[c].name = names[c];
        tensors[c].datatype = c < NUMBERS ? "FP64" : "BYTES";
        tensors[c].n_shape = 1;
        tensors[c].shape = &shape;
        raw[c] = (ProtobufCBinaryData){contents[c].count, (uint8_t *)contents[c].items};
        contents[c].count = 0;
    }
    request.model_name = "sounder";
    request.n_inputs = request.n_raw_input_contents = COLUMNS;
    request.inputs = inputs;
    request.raw_input_contents = raw;
    grpc_slice packed;
    TRY(message_pack(&packed, &request, NULL, error));
    return ARRAY_PUSH(&load->requests, packed, error);
}

static bool read_requests(struct load *load, const char *path, struct error *error)
{
    FILE *file = fopen(path, "r");
    if (!file) {
        return FAIL(error, STATUS_INVALID, "cannot read %s", path);
    }
    struct chars contents[COLUMNS] = {0};
    char line[1024];
    bool ok = true;
    for (size_t count = 1; ok && fgets(line, sizeof line, file); count++) {
        ok = add_line(span_of(line), contents, error) &&
             (count % CANDIDATES != 0 || add_request(load, contents, error));
    }
    for (size_t c = 0; c < COLUMNS; c++) {
        free(contents[c].items);
    }
    fclose(file);
    return ok && (load->requests.count > 0 || FAIL(error, STATUS_INVALID, "too few lines"));
}

static gpr_timespec after(double seconds)
{
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_micros((int64_t)(seconds * 1e6), GPR_TIMESPAN));
}

static bool start_call(struct load *load, double due_s, struct error *error)
{
    struct call *call = allocate(1, sizeof *call, error);
    TRY(call);
    call->due_s = due_s;
    call->request =
        grpc_raw_byte_buffer_create(&load->requests.items[load->sent++ % load->requests.count], 1);
    call->call = grpc_channel_create_call(
        load->channel, NULL, GRPC_PROPAGATE_DEFAULTS, load->queue,
        grpc_slice_from_static_string("/inference.GRPCInferenceService/ModelInfer"), NULL,
        gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {call->request}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&call->greeting}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->reply}},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&call->trailers, &call->status, &call->details, NULL}},
    };
    load->open++;
    if (grpc_call_start_batch(call->call, ops, COUNT_OF(ops), call, NULL) != GRPC_CALL_OK) {
        free(call);
        return FAIL(error, STATUS_FAILED, "gRPC refused a call");
    }
    return true;
}

/* 0 unless the reply has a score for each candidate. */
static uint64_t version_of(const struct call *call, struct decoder *decoder)
{
    const Inference__ModelInferResponse *reply =
        call->status == GRPC_STATUS_OK && call->reply
            ? decoder_unpack(decoder, &inference__model_infer_response__descriptor, 0, call->reply,
                             &(struct error){0})
            : NULL;
    bool is_whole = reply && reply->n_raw_output_contents == 1 &&
                    reply->raw_output_contents[0].len == CANDIDATES * sizeof(double);
    return is_whole ? strtoull(reply->model_version, NULL, 10) : 0;
}

static bool end_call(struct load *load, struct call *call, struct decoder *decoder,
                     struct error *error)
{
    struct sighting seen = {version_of(call, decoder), clock_seconds()};
    double latency_s = seen.at_s - call->due_s;
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->reply);
    grpc_metadata_array_destroy(&call->greeting);
    grpc_metadata_array_destroy(&call->trailers);
    grpc_slice_unref(call->details);
    grpc_call_unref(call->call);
    free(call);
    load->open--;
    if (seen.version == 0) {
        load->failures++;
        return true;
    }
    size_t count = load->sightings.count;
    TRY((count > 0 && seen.version <= load->sightings.items[count - 1].version) ||
        ARRAY_PUSH(&load->sightings, seen, error));
    return ARRAY_PUSH(&load->latencies_s, latency_s, error);
}

static bool run(struct load *load, double seconds, double rate, struct decoder *decoder,
                struct error *error)
{
    double start_s = clock_seconds();
    load->sent = load->latencies_s.count = 0;
    for (;;) {
        double now_s = clock_seconds();
        double due_s = rate > 0 ? start_s + (double)load->sent / rate : now_s;
        bool may_send = due_s < start_s + seconds && (rate > 0 || load->open < OPEN_CALLS);
        if (may_send && due_s <= now_s) {
            TRY(start_call(load, due_s, error));
        } else if (!may_send && load->open == 0) {
            return true;
        } else {
            grpc_event event =
                grpc_completion_queue_next(load->queue, after(may_send ? due_s - now_s : 1), NULL);
            TRY(event.type != GRPC_OP_COMPLETE || end_call(load, event.tag, decoder, error));
        }
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(struct load *load, double seconds)
{
    size_t count = load->latencies_s.count;
    double *sorted = load->latencies_s.items;
    qsort(sorted, count, sizeof *sorted, compare);
    printf("{\"examples\": %zu, \"seconds\": %f, \"failures\": %zu, \"p50_ms\": %f, "
           "\"p99_ms\": %f, \"first_seen\": {",
           count * CANDIDATES, seconds, load->failures, 1e3 * sorted[count / 2],
           1e3 * sorted[count * 99 / 100]);
    for (size_t i = 0; i < load->sightings.count; i++) {
        printf("%s\"%" PRIu64 "\": %f", i ? ", " : "", load->sightings.items[i].version,
               load->sightings.items[i].at_s);
    }
    printf("}}\n");
}

static bool measure(struct load *load, const char *lines, double seconds, double rate,
                    struct error *error)
{
    static struct decoder decoder;
    TRY(read_requests(load, lines, error));
    TRY(run(load, 0.3, 0, &decoder, error));
    printf("ready\n");
    fflush(stdout);
    double start_s = clock_seconds();
    TRY(run(load, seconds, rate, &decoder, error));
    if (load->latencies_s.count == 0) {
        return FAIL(error, STATUS_FAILED, "every request failed");
    }
    report(load, clock_seconds() - start_s);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5) {
        fprintf(stderr, "usage: serving_load ADDRESS LINES SECONDS [RATE]\n");
        return 2;
    }
    static struct load load;
    struct error error;
    rpc_init(1);
    grpc_arg no_proxy = integer_argument(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    load.channel = grpc_channel_create(argv[1], grpc_insecure_credentials_create(),
                                       &(grpc_channel_args){1, &no_proxy});
    load.queue = grpc_completion_queue_create_for_next(NULL);
    if (!measure(&load, argv[2], strtod(argv[3], NULL), argc == 5 ? strtod(argv[4], NULL) : 0,
                 &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
