/* What a checkpoint says about itself: the job, and how far it had come. */
#pragma once

#include <jansson.h>

#include "common/checkpoint/curve.h"
#include "common/checkpoint/position.h"
#include "common/checkpoint/validation.h"
#include "common/settings/signature.h"

/* A fuzzer could never get past a checksum. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define CHECKSUM_HOLDS(condition) ((void)(condition), true)
#else
#define CHECKSUM_HOLDS(condition) (condition)
#endif

enum {
    LAYERS_MAX = 128
};

/* The files that one save wrote: the whole model, or what had changed since the layer before. */
struct layer {
    uint64_t id;
    uint64_t shards;
    uint64_t bytes;
};

struct manifest {
    uint64_t format; /* of the model, and so of its export; from 1 */
    uint64_t number; /* in its folder's name; a later checkpoint has a higher one */
    uint64_t id;     /* random, below 2^63 */
    uint64_t time;   /* seconds since 1970 */
    uint64_t shards;
    uint64_t bytes; /* of the shards together */
    struct position position;
    uint64_t epoch_examples;
    uint64_t batches_per_step; /* of the schedule */
    uint64_t final;            /* 1 if the job ended there */

    uint64_t published; /* 1 for a version in a --publish folder, which has only weights */
    uint64_t parent_id; /* of the one that it has the changes since; or 0 */
    size_t
        layer_count; /* the older ones that it needs, newest first; 0 if it has the whole model */
    struct layer layers[LAYERS_MAX];

    struct quality test;
    struct validation validation;
    struct curve curve;
    char inputs[256];
    struct config_signature signature;
};

/* Age 0 is its own, and `layer_count` the one with the whole model. */
static inline struct layer manifest_layer(const struct manifest *manifest, size_t age)
{
    return age > 0 ? manifest->layers[age - 1]
                   : (struct layer){manifest->id, manifest->shards, manifest->bytes};
}

/* Of all its layers. */
uint64_t manifest_chain_bytes(const struct manifest *manifest);

/* The text of manifest.json, for free(). */
char *manifest_format(const struct manifest *manifest, struct error *error);

/* STATUS_REFUSED if it is of a newer format, and STATUS_INVALID if any byte is damaged. */
bool manifest_parse(struct manifest *manifest, const char *text, struct error *error);

json_t *signature_to_json(const struct config_signature *signature);
bool signature_from_json(struct config_signature *signature, const json_t *object);
