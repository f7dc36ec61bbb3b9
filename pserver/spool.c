#include "pserver/spool.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "common/base/file_io.h"
#include "common/base/log.h"
#include "common/base/output_file.h"

/* The blocks of one kind. `spare` has room for all of them, so giving one back cannot fail. */
struct stock {
    size_t made;
    struct ARRAY_OF(struct spool_block) spare;
};

struct spool_pool {
    atomic_size_t memory_blocks_max;
    const char *folder;
    pthread_mutex_t lock; /* guards the rest */
    struct stock in_memory;
    struct stock in_file;
    int fd; /* -1 until the file is needed */
};

struct spool_pool *spool_pool_create(struct error *error)
{
    struct spool_pool *pool = allocate(1, sizeof *pool, error);
    if (pool) {
        *pool = (struct spool_pool){.memory_blocks_max = SIZE_MAX,
                                    .folder = output_temporary_folder(),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .fd = -1};
    }
    return pool;
}

void spool_pool_destroy(struct spool_pool *pool)
{
    if (!pool) {
        return;
    }
    assert(pool->in_memory.spare.count == pool->in_memory.made);
    for (size_t i = 0; i < pool->in_memory.spare.count; i++) {
        free(pool->in_memory.spare.items[i].memory);
    }
    free(pool->in_memory.spare.items);
    free(pool->in_file.spare.items);
    if (pool->fd >= 0) {
        close(pool->fd);
    }
    free(pool);
}

void spool_pool_limit(struct spool_pool *pool, size_t bytes)
{
    pool->memory_blocks_max = bytes / SPOOL_BLOCK_BYTES;
}

bool spool_pool_is_limited(const struct spool_pool *pool)
{
    return pool->memory_blocks_max != SIZE_MAX;
}

static bool file_failed(struct error *error)
{
    error->status = STATUS_FAILED;
    return FAIL_WITHIN(error, "cannot keep requests beyond --memory-limit in %s (set TMPDIR)",
                       output_temporary_folder());
}

/* The caller holds the lock. */
static bool add_spare_block(struct spool_pool *pool, struct stock *stock, struct error *error)
{
    struct spool_block block = {.offset = (uint64_t)stock->made * SPOOL_BLOCK_BYTES};
    TRY(ARRAY_RESERVE(&stock->spare, stock->made + 1, error));
    if (stock == &pool->in_memory) {
        block.memory = allocate(1, SPOOL_BLOCK_BYTES, error);
        TRY(block.memory);
    } else if (pool->fd < 0) {
        pool->fd = output_open_temporary(error);
        if (pool->fd < 0) {
            return file_failed(error);
        }
        log_info("keeping large requests in a file in %s, to stay within --memory-limit",
                 pool->folder);
    }
    stock->spare.items[stock->spare.count++] = block;
    stock->made++;
    return true;
}

static bool take_block(struct spool *spool, struct error *error)
{
    struct spool_pool *pool = spool->pool;
    TRY(ARRAY_RESERVE(&spool->blocks, spool->blocks.count + 1, error));
    bool yields = spool->is_cold && spool->blocks.count > 0 && spool_pool_is_limited(pool);
    pthread_mutex_lock(&pool->lock);
    bool has_memory =
        pool->in_memory.spare.count > 0 || pool->in_memory.made < pool->memory_blocks_max;
    struct stock *stock = has_memory && !yields ? &pool->in_memory : &pool->in_file;
    bool ok = stock->spare.count > 0 || add_spare_block(pool, stock, error);
    if (ok) {
        spool->blocks.items[spool->blocks.count++] = stock->spare.items[--stock->spare.count];
    }
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

bool spool_append(struct spool *spool, const void *bytes, size_t count, struct error *error)
{
    for (size_t done = 0, taken; done < count; done += taken, spool->bytes += taken) {
        size_t number = spool->bytes / SPOOL_BLOCK_BYTES;
        size_t within = spool->bytes % SPOOL_BLOCK_BYTES;
        if (number == spool->blocks.count) {
            TRY(take_block(spool, error));
        }
        struct spool_block block = spool->blocks.items[number];
        const char *from = (const char *)bytes + done;
        taken = MIN(count - done, SPOOL_BLOCK_BYTES - within);
        if (block.memory) {
            memcpy(block.memory + within, from, taken);
        } else if (!file_write_at(spool->pool->fd, spool->pool->folder, block.offset + within, from,
                                  taken, error)) {
            return file_failed(error);
        }
    }
    return true;
}

bool spool_read(const struct spool *spool, uint64_t offset, void *bytes, size_t count,
                struct error *error)
{
    assert(offset + count <= spool->bytes);
    for (size_t done = 0, taken; done < count; done += taken) {
        struct spool_block block = spool->blocks.items[(offset + done) / SPOOL_BLOCK_BYTES];
        size_t within = (offset + done) % SPOOL_BLOCK_BYTES;
        char *to = (char *)bytes + done;
        taken = MIN(count - done, SPOOL_BLOCK_BYTES - within);
        if (block.memory) {
            memcpy(to, block.memory + within, taken);
        } else if (!file_read_at(spool->pool->fd, spool->pool->folder, block.offset + within, to,
                                 taken, error)) {
            return file_failed(error);
        }
    }
    return true;
}

void spool_truncate(struct spool *spool, uint64_t bytes)
{
    assert(bytes <= spool->bytes);
    struct spool_pool *pool = spool->pool;
    size_t kept = howmany(bytes, SPOOL_BLOCK_BYTES);
    spool->bytes = bytes;
    if (kept == spool->blocks.count) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    while (spool->blocks.count > kept) {
        struct spool_block block = spool->blocks.items[--spool->blocks.count];
        struct stock *stock = block.memory ? &pool->in_memory : &pool->in_file;
        stock->spare.items[stock->spare.count++] = block;
    }
    pthread_mutex_unlock(&pool->lock);
}

void spool_close(struct spool *spool)
{
    spool_truncate(spool, 0);
    free(spool->blocks.items);
    *spool = (struct spool){0};
}
