#include "common/store/arena.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
    REGION_BYTES = 64 << 20
};

void arena_init(struct arena *arena)
{
    *arena = (struct arena){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void arena_close(struct arena *arena)
{
    for (size_t i = 0; i < arena->regions.count; i++) {
        munmap(arena->regions.items[i].start, arena->regions.items[i].bytes);
    }
    free(arena->regions.items);
}

static void push_free(struct arena *arena, void *block, size_t bytes)
{
    void **head = &arena->free_blocks[__builtin_ctzll(bytes)];
    *(void **)block = *head;
    *head = block;
}

static void *reuse(struct arena *arena, size_t bytes)
{
    for (size_t n = (size_t)__builtin_ctzll(bytes); n < COUNT_OF(arena->free_blocks); n++) {
        char *block = arena->free_blocks[n];
        if (block) {
            arena->free_blocks[n] = *(void **)block;
            for (size_t spare = bytes; spare < (size_t)1 << n; spare *= 2) {
                push_free(arena, block + spare, spare);
            }
            return block;
        }
    }
    return NULL;
}

/* What is left of the old region may share a huge page with a block, so it must not go to waste. */
static void free_rest_of_region(struct arena *arena)
{
    while (arena->untouched_bytes > 0) {
        size_t bytes = (size_t)1 << __builtin_ctzll(arena->untouched_bytes);
        push_free(arena, arena->untouched, bytes);
        arena->untouched += bytes;
        arena->untouched_bytes -= bytes;
    }
}

static bool add_region(struct arena *arena, size_t bytes, struct error *error)
{
    TRY(ARRAY_RESERVE(&arena->regions, arena->regions.count + 1, error));
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        return FAIL(error, STATUS_FAILED, "cannot grow the tables: %s", strerror(errno));
    }
    madvise(start, bytes, MADV_HUGEPAGE);
    free_rest_of_region(arena);
    arena->regions.items[arena->regions.count++] = (struct region){start, bytes};
    arena->untouched = start;
    arena->untouched_bytes = bytes;
    return true;
}

void *arena_take(struct arena *arena, size_t bytes, struct error *error)
{
    pthread_mutex_lock(&arena->lock);
    void *used = reuse(arena, bytes);
    void *block = used;
    if (!block &&
        (bytes <= arena->untouched_bytes || add_region(arena, MAX(bytes, REGION_BYTES), error))) {
        block = arena->untouched;
        arena->untouched += bytes;
        arena->untouched_bytes -= bytes;
    }
    pthread_mutex_unlock(&arena->lock);
    return used ? memset(used, 0, bytes) : block;
}

void arena_return(struct arena *arena, void *block, size_t bytes)
{
    pthread_mutex_lock(&arena->lock);
    push_free(arena, block, bytes);
    pthread_mutex_unlock(&arena->lock);
}
