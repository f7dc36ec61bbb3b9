/* The model that a server scores with: an export or a checkpoint, or the newest version in a
 * --publish folder, which a thread follows. Any thread may call, between start and destruction. */
#pragma once

#include "common/model/outputs.h"
#include "serving/weights.h"

/* What the versions of one history share. It is read-only. */
struct served_model {
    struct saved_model saved;
    struct outputs outputs; /* of each head, in order */
    uint64_t serial;        /* from 1; what is built for one model is of no use with another */
};

struct served_version {
    const struct served_model *model;
    struct weights weights;
    uint64_t number; /* in a --publish folder; otherwise the step */
    uint64_t step;
    uint64_t time; /* of its cut, in seconds since 1970 */
    size_t users;  /* private */
};

struct live_model;

/* It reads nothing yet. `path` outlives it. */
struct live_model *live_model_create(const char *path, struct error *error);

/* Loads the model, or finds that there is none yet; and starts to follow if there may be more. It
 * fails for a path that holds something else, or a damaged export or checkpoint. */
bool live_model_start(struct live_model *live, struct error *error);

/* No version is in use. */
void live_model_destroy(struct live_model *live);

/* NULL until there is a model. The version does not change until it is released, and the next one
 * waits for that, so hold it only while computing. */
const struct served_version *live_model_acquire(struct live_model *live);
void live_model_release(struct live_model *live, const struct served_version *version);

struct live_status {
    uint64_t deltas;         /* that have been applied */
    uint64_t loads;          /* of a whole model */
    uint64_t failed_updates; /* versions that could not be read */
    uint64_t newest_number;  /* in the folder */
    bool is_stuck;           /* at an older version than that, since the last attempt failed */
};

struct live_status live_model_status(struct live_model *live);
