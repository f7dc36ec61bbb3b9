/* Finds ids in an ascending array. Any thread may search. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

enum {
    ID_SEARCHES_MAX = 128
};
#define ID_ABSENT SIZE_MAX

/* A zeroed one is closed. */
struct id_index {
    const int64_t *ids;
    size_t count;
    unsigned shift; /* an id's bucket is its distance from the first, shifted right so far */
    size_t last_bucket;
    size_t *starts; /* each bucket's first place in `ids`, and then `count` */
};

/* `ids` outlives the index, which takes at most a byte an id, and 8 MiB. */
bool id_index_init(struct id_index *index, const int64_t *ids, size_t count, struct error *error);
void id_index_close(struct id_index *index);

/* Gives the place of each of up to ID_SEARCHES_MAX ids, or ID_ABSENT. */
void id_index_find(const struct id_index *index, const int64_t *wanted, size_t count,
                   size_t *places);
