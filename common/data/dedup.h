/* Finds a batch's distinct keys, and sorts them. */
#pragma once

#include "common/data/batch.h"

struct displaced_key {
    uint64_t key;
    uint32_t at; /* in the group's keys */
    uint32_t rank;
};

struct displaced_keys ARRAY_OF(struct displaced_key);

/* Scratch memory for one thread. A zeroed one is ready. */
struct dedup {
    struct keys buckets;
    struct keys holders;
    struct indexes places;
    struct displaced_keys displaced;
    struct displaced_keys spare;
};

/* Fills in `distinct` and `index` from `keys`. */
bool dedup_group(struct dedup *dedup, struct id_group *group, struct error *error);
/* The same for each of the batch's groups. */
bool dedup_batch(struct dedup *dedup, struct batch *batch, struct error *error);
void dedup_close(struct dedup *dedup);
