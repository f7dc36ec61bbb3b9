/* Memory for the sparse tables: blocks of 2^n bytes, cut from large regions of huge pages, so that
 * random look-ups rarely miss the TLB. A returned block is split to serve smaller requests, which
 * is how an outgrown index becomes rows. Any thread may call. */
#pragma once

#include <pthread.h>

#include "common/base/array.h"

struct region {
    void *start;
    size_t bytes;
};

struct arena {
    pthread_mutex_t lock;
    void *free_blocks[64]; /* by n; each block starts with the address of the next */
    char *untouched;       /* the rest of the newest region */
    size_t untouched_bytes;
    struct ARRAY_OF(struct region) regions;
};

void arena_init(struct arena *arena);

/* Frees every block. */
void arena_close(struct arena *arena);

/* `bytes` is a power of two, at least 64. The block is zeroed. */
void *arena_take(struct arena *arena, size_t bytes, struct error *error);
void arena_return(struct arena *arena, void *block, size_t bytes);
