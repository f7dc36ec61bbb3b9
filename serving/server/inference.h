/* A request of the Open Inference Protocol, whichever way it came, and its scores. Nothing here
 * knows gRPC or HTTP.
 *
 * A request has a tensor for each column that the model reads, of shape [n] or [n, 1]. One of
 * length 1 is repeated for the others. Its elements are read as a Parquet file's values are:
 *
 *   a category   any type; 42, 42.0 and "42" are one id, and NaN and "" are missing
 *   a number     any type, or its text; NaN and "" are missing
 *   a list       the cell's text, or [n, k] with an item in each element; "" or NaN pads it
 *   a vector     the cell's text, or [n, width]
 *
 * In a format that is not a table, a cell holds the column's items between spaces, without the
 * column's name: "12 7" for a slot, "3:0.5 9:1" for libsvm or a libffm field, "red size:2" for a
 * Vowpal Wabbit namespace. Where such a model has a slot for the fields or namespaces that it has
 * no column for, a request may have those too. A label or an ignored column is passed over. */
#pragma once

#include <string.h>

#include "serving/server/live_model.h"

enum {
    REQUEST_BYTES_MAX = 16 << 20,
    REQUEST_REPEATED_BYTES_MAX = 64 << 20, /* of the inputs of length 1, times the examples */
    REQUEST_EXAMPLES_MAX = 65536,
    REQUEST_TENSORS_MAX = COLUMNS_MAX,
    TENSOR_DIMENSIONS_MAX = 2,
};

enum tensor_type {
    TENSOR_BOOL,
    TENSOR_UINT8,
    TENSOR_UINT16,
    TENSOR_UINT32,
    TENSOR_UINT64,
    TENSOR_INT8,
    TENSOR_INT16,
    TENSOR_INT32,
    TENSOR_INT64,
    TENSOR_FP16,
    TENSOR_FP32,
    TENSOR_FP64,
    TENSOR_BYTES,
    TENSOR_TYPES,
};

/* The protocol's names, and the bytes of an element; 0 for BYTES. */
extern const struct tensor_type_facts {
    const char *name;
    size_t bytes;
} TENSOR_TYPE_FACTS[TENSOR_TYPES];

/* The protocol's words are case-sensitive, unlike those of span_is(). */
static inline bool span_equals(struct span text, const char *word)
{
    return text.length == strlen(word) && memcmp(text.bytes, word, text.length) == 0;
}

/* Errors name the tensor. */
bool tensor_type_parse(struct span tensor, struct span name, enum tensor_type *type,
                       struct error *error);

/* A reader checks only what it needs to fill this in. inference_run() checks the rest: the shape,
 * and that the contents are as long as that says. */
struct input_tensor {
    struct span name;
    enum tensor_type type;
    size_t dimensions; /* as the request has them; only the first TENSOR_DIMENSIONS_MAX are kept */
    int64_t shape[TENSOR_DIMENSIONS_MAX];
    /* In the protocol's raw form, at any alignment: little-endian elements, or for BYTES each
     * element's length in 4 bytes and then its bytes. */
    struct span contents;
};

/* Its spans point into memory that the reader keeps. */
struct inference_request {
    struct span model_name;
    struct span model_version; /* empty for whichever is being served */
    struct ARRAY_OF(struct input_tensor) inputs;
    struct ARRAY_OF(struct span) outputs; /* the heads that it asks for; none for all */
};

struct output_tensor {
    char name[NAME_BYTES];
};

/* A zeroed one is empty, and it can be used again. */
struct inference_reply {
    uint64_t version;
    uint64_t step;
    size_t examples;
    struct ARRAY_OF(struct output_tensor) outputs; /* each is FP64, of shape [examples] */
    struct doubles values;                         /* one output's after another's */
};

void inference_reply_close(struct inference_reply *reply);

/* One thread's memory for scoring. It follows a change of model by itself. */
struct inference_workspace;

struct inference_workspace *inference_workspace_create(struct error *error);
void inference_workspace_destroy(struct inference_workspace *workspace);

/* How many ids each column has had looked up, and how many of those the model had no embedding for.
 * Under load they are of a sample: each workspace counts its first 1,024 examples of a second. Any
 * thread may use it. */
struct id_counters;

struct id_counters *id_counters_create(struct error *error);
void id_counters_destroy(struct id_counters *counters);
void id_counters_visit(struct id_counters *counters,
                       void (*visit)(void *context, const char *column, uint64_t values,
                                     uint64_t unknown),
                       void *context);

/* It does not look at the model's name or version. A fault of the request is STATUS_INVALID or
 * STATUS_TOO_LARGE, and names the tensor. */
bool inference_run(struct inference_workspace *workspace, const struct served_version *version,
                   const struct inference_request *request, struct id_counters *counters,
                   struct inference_reply *reply, struct error *error);

/* For a model's metadata. */
struct tensor_metadata {
    char name[COLUMN_NAME_BYTES];
    enum tensor_type type; /* the usual one; an input takes others too */
    int64_t width;         /* its shape is [-1] if this is 1, and else [-1, width] */
};

struct model_metadata {
    struct ARRAY_OF(struct tensor_metadata) inputs, outputs;
};

/* *metadata starts zeroed. Call model_metadata_close() afterwards, also on failure. */
bool model_metadata_list(const struct served_model *model, struct model_metadata *metadata,
                         struct error *error);
void model_metadata_close(struct model_metadata *metadata);
