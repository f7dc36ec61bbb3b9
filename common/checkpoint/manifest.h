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

struct manifest {
    uint64_t format; /* from 1 */
    uint64_t number; /* in its folder's name; a later checkpoint has a higher one */
    uint64_t id;     /* random, below 2^63 */
    uint64_t time;   /* seconds since 1970 */
    uint64_t shards;
    uint64_t bytes; /* of the shards together */
    struct position position;
    uint64_t epoch_examples;
    uint64_t batches_per_step; /* of the schedule */
    uint64_t final;            /* 1 if the job ended there */

    struct quality test;
    struct validation validation;
    struct curve curve;
    char inputs[256];
    struct config_signature signature;
};

/* The text of manifest.json, for free(). */
char *manifest_format(const struct manifest *manifest, struct error *error);

/* STATUS_REFUSED if it is of a newer format, and STATUS_INVALID if any byte is damaged. */
bool manifest_parse(struct manifest *manifest, const char *text, struct error *error);

json_t *signature_to_json(const struct config_signature *signature);
bool signature_from_json(struct config_signature *signature, const json_t *object);
