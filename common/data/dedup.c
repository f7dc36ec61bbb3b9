/* Keys are evenly spread, so their top bits nearly always tell them apart. Each key sets the bit of
 * its bucket in a bitmap, and the count of set bits before that one is its rank: there is no hash
 * table, no comparison and no branch to guess wrong. Of the keys that share a bucket one holds it;
 * the few others are displaced, and are sorted and merged in afterwards. */
#include "common/data/dedup.h"

#include <string.h>

#include "common/simd/simd.h"

enum {
    /* A word of the bitmap has 32 buckets in its low half, and the rank of the first in its high.
     */
    WORD_BUCKET_BITS = 5,
    WORD_BUCKETS = 1 << WORD_BUCKET_BITS,
    KEYS_PER_WORD_BITS = 1,
};

/* Sets each key's index to its bucket's rank, and holders[rank] to a key of that bucket. Returns
 * how many buckets are in use. */
static inline __attribute__((always_inline)) uint32_t rank_buckets(struct dedup *dedup,
                                                                   struct id_group *group)
{
    const uint64_t *keys = group->keys.items;
    size_t count = group->keys.count;
    uint32_t *index = group->index.items;
    uint64_t *holders = dedup->holders.items;
    uint64_t *words = dedup->buckets.items;
    size_t word_count = dedup->buckets.count;
    int shift = 64 - WORD_BUCKET_BITS - __builtin_ctzll(word_count);
    memset(words, 0, word_count * sizeof *words);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t bucket = keys[i] >> shift;
        words[bucket / WORD_BUCKETS] |= 1U << bucket % WORD_BUCKETS;
    }
    uint64_t used = 0;
#pragma GCC unroll 4
    for (size_t w = 0; w < word_count; w++) {
        uint64_t bits = words[w];
        words[w] = used << WORD_BUCKETS | bits;
        used += (unsigned)__builtin_popcountll(bits);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t key = keys[i];
        uint64_t bucket = key >> shift;
        uint64_t word = words[bucket / WORD_BUCKETS];
        uint32_t before = (uint32_t)word & ((1U << bucket % WORD_BUCKETS) - 1);
        uint32_t rank = (uint32_t)(word >> WORD_BUCKETS) + (unsigned)__builtin_popcount(before);
        index[i] = rank;
        holders[rank] = key;
    }
    return (uint32_t)used;
}

#ifdef __x86_64__
__attribute__((target("popcnt"))) static uint32_t rank_with_popcnt(struct dedup *dedup,
                                                                   struct id_group *group)
{
    return rank_buckets(dedup, group);
}
#endif

static uint32_t rank_keys(struct dedup *dedup, struct id_group *group)
{
#ifdef __x86_64__
    if (simd != &SIMD_PORTABLE) {
        return rank_with_popcnt(dedup, group);
    }
#endif
    return rank_buckets(dedup, group);
}

static void find_displaced(struct dedup *dedup, const struct id_group *group)
{
    const uint64_t *keys = group->keys.items;
    size_t count = group->keys.count;
    const uint32_t *index = group->index.items;
    const uint64_t *holders = dedup->holders.items;
    struct displaced_key *next = dedup->displaced.items;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        if (__builtin_expect(holders[index[i]] != keys[i], false)) {
            *next++ = (struct displaced_key){keys[i], (uint32_t)i, index[i]};
        }
    }
    dedup->displaced.count = (size_t)(next - dedup->displaced.items);
}

/* A merge sort, since qsort() allocates. */
static void sort_displaced(struct dedup *dedup)
{
    size_t count = dedup->displaced.count;
    dedup->spare.count = count;
    for (size_t run = 1; run < count; run *= 2) {
        const struct displaced_key *from = dedup->displaced.items;
        struct displaced_key *to = dedup->spare.items;
        for (size_t first = 0; first < count; first += 2 * run) {
            size_t left = first;
            size_t middle = MIN(first + run, count);
            size_t right = middle;
            size_t end = MIN(middle + run, count);
            while (left < middle && right < end) {
                size_t takes_right = from[right].key < from[left].key;
                *to++ = from[takes_right ? right : left];
                right += takes_right;
                left += 1 - takes_right;
            }
            for (size_t rest = left < middle ? left : right; to < dedup->spare.items + end;) {
                *to++ = from[rest++];
            }
        }
        SWAP(struct displaced_keys, dedup->displaced, dedup->spare);
    }
}

/* Appends the holders of these ranks to `distinct`, and notes where each went. */
static void take_holders(struct dedup *dedup, uint32_t first, uint32_t end, struct keys *distinct)
{
    uint32_t *places = dedup->places.items;
    uint32_t moved = (uint32_t)distinct->count - first;
    for (size_t rank = first; rank < end; rank++) {
        places[rank] = (uint32_t)rank + moved;
    }
    memcpy(distinct->items + distinct->count, dedup->holders.items + first,
           (end - first) * sizeof(uint64_t));
    distinct->count += end - first;
}

static void merge_displaced(struct dedup *dedup, uint32_t holder_count, struct id_group *group)
{
    struct displaced_key *displaced = dedup->displaced.items;
    struct keys *distinct = &group->distinct;
    uint32_t taken = 0;
    for (size_t d = 0; d < dedup->displaced.count; d++) {
        uint64_t key = displaced[d].key;
        if (d == 0 || key != displaced[d - 1].key) {
            uint32_t below = displaced[d].rank + (dedup->holders.items[displaced[d].rank] < key);
            take_holders(dedup, taken, below, distinct);
            taken = below;
            distinct->items[distinct->count++] = key;
        }
        displaced[d].rank = (uint32_t)distinct->count - 1;
    }
    take_holders(dedup, taken, holder_count, distinct);

    const uint32_t *places = dedup->places.items;
    uint32_t *index = group->index.items;
    size_t count = group->keys.count;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        index[i] = places[index[i]];
    }
    for (size_t d = 0; d < dedup->displaced.count; d++) {
        index[displaced[d].at] = displaced[d].rank;
    }
}

bool dedup_group(struct dedup *dedup, struct id_group *group, struct error *error)
{
    size_t total = group->keys.count;
    size_t words = (size_t)1 << (64 - __builtin_clzll(total >> KEYS_PER_WORD_BITS | 1));
    group->distinct.count = dedup->displaced.count = dedup->spare.count = 0;
    TRY(ARRAY_RESIZE(&dedup->buckets, words, error));
    TRY(ARRAY_RESERVE(&dedup->holders, total + 1, error));
    TRY(ARRAY_RESERVE(&dedup->places, total + 1, error));
    TRY(ARRAY_RESERVE(&dedup->displaced, total + 1, error));
    TRY(ARRAY_RESERVE(&dedup->spare, total + 1, error));
    TRY(ARRAY_RESIZE(&group->index, total, error));
    uint32_t holder_count = rank_keys(dedup, group);
    find_displaced(dedup, group);
    sort_displaced(dedup);
    TRY(ARRAY_RESERVE(&group->distinct, holder_count + dedup->displaced.count + 1, error));
    merge_displaced(dedup, holder_count, group);
    return true;
}

bool dedup_batch(struct dedup *dedup, struct batch *batch, struct error *error)
{
    for (size_t g = 0; g < batch->group_count; g++) {
        TRY(dedup_group(dedup, &batch->groups[g], error));
    }
    return true;
}

void dedup_close(struct dedup *dedup)
{
    free(dedup->buckets.items);
    free(dedup->holders.items);
    free(dedup->places.items);
    free(dedup->displaced.items);
    free(dedup->spare.items);
}
