/* A spool holds a run of bytes that a trainer has sent, until the pserver is done with it. Spools
 * take their blocks from one pool. Under a memory limit the pool has a fixed number of blocks in
 * memory, and the rest in a temporary file. So no trainer waits for another to make room, and where
 * a byte has been changes no result. */
#pragma once

#include "common/base/array.h"

enum {
    SPOOL_BLOCK_BYTES = 32 << 10,
    SPOOL_MEMORY_BYTES = 16 << 20
};

/* Any thread may use it. It outlives its spools. */
struct spool_pool;

struct spool_pool *spool_pool_create(struct error *error);
void spool_pool_destroy(struct spool_pool *pool);

/* From now on, the pool's memory does not grow past `bytes`. */
void spool_pool_limit(struct spool_pool *pool, size_t bytes);
bool spool_pool_is_limited(const struct spool_pool *pool);

struct spool_block {
    char *memory;    /* or NULL */
    uint64_t offset; /* in the file, otherwise */
};

/* Set `pool`, and zero the rest. One thread at a time may use it. */
struct spool {
    struct spool_pool *pool;
    bool is_cold; /* it is kept for long, so it leaves a limited pool's memory to others */
    uint64_t bytes;
    struct ARRAY_OF(struct spool_block) blocks;
};

bool spool_append(struct spool *spool, const void *bytes, size_t count, struct error *error);

/* The spool holds all `count` bytes from `offset`. */
bool spool_read(const struct spool *spool, uint64_t offset, void *bytes, size_t count,
                struct error *error);

/* Keeps the first `bytes`, and gives the other blocks back. */
void spool_truncate(struct spool *spool, uint64_t bytes);
void spool_close(struct spool *spool);
