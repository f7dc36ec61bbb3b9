#pragma once

#include "common/base/array.h"

/* The answer to a checkpoint request: Receipt on the wire. Those of several shards add up. */
struct checkpoint_reply {
    char *manifest;     /* for free(); NULL if there is none */
    char *files;        /* likewise */
    struct chars piece; /* of a snapshot; likewise */
    uint64_t bytes;
    uint64_t delta_bytes;
    bool pending;
    double waited_s;
    char failure[ERROR_MESSAGE_BYTES]; /* why a save failed, which does not end the job; or "" */
};
