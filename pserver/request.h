/* Puts a request together from its pieces, and checks every value before any is used. */
#pragma once

#include "common/store/slice_tree.h"
#include "common/store/store.h"
#include "proto/sounder.pb-c.h"

enum {
    REQUEST_PUSHES_MAX = 32
};
#define REQUEST_BYTES_MAX ((uint64_t)4 << 30) /* with the reply that it asks for */

struct pulled_run {
    size_t table;
    size_t count;
};

/* A zeroed one is empty. It keeps its memory from one request to the next. */
struct request {
    bool partial; /* its last piece is still to come */
    uint64_t bytes;
    uint64_t round;
    struct push pushes[REQUEST_PUSHES_MAX];
    size_t push_count;
    struct ARRAY_OF(struct pulled_run) pulls;
    struct keys pulled_keys; /* of all the runs, end to end */
    bool pull_dense;
    bool pull_bf16;
    bool digest;
};

/* Adds a piece to a partial request, or starts the next one with it. */
bool request_add(struct request *request, const Sounder__Request *piece, const struct store *store,
                 struct error *error);
void request_close(struct request *request);

/* Checks a load whole, and then sets the weights. */
bool request_load(const Sounder__Load *load, struct store *store, struct error *error);
