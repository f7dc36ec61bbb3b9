/* Keys are evenly spread, so their low bits serve as a hash, and one counting sort on their high
 * bits leaves almost nothing for an insertion sort to do. */
#include "common/data/dedup.h"

#include <string.h>

static unsigned bits_for(size_t count)
{
    return 64 - (unsigned)__builtin_clzll(count | 1);
}

static bool zero_table(struct indexes *table, size_t count, struct error *error)
{
    table->count = 0;
    TRY(ARRAY_RESERVE(table, count, error));
    memset(table->items, 0, count * sizeof *table->items);
    return true;
}

/* Numbers the keys from 1 in the order in which they first appear, and returns how many there are.
 */
static uint32_t number_keys(struct dedup *dedup, struct id_group *group, size_t mask)
{
    const uint64_t *keys = group->keys.items;
    uint32_t *index = group->index.items;
    uint32_t *table = dedup->table.items;
    uint64_t *seen = dedup->seen.items;
    uint32_t next = 1;
    for (size_t i = 0; i < group->keys.count; i++) {
        /* A free entry reads seen[0], so one test, which rarely fails, covers both "new" and
         * "found"; a branch between those two would often be guessed wrong. */
        uint64_t key = keys[i];
        seen[0] = key;
        size_t at = key & mask;
        while (seen[table[at]] != key) {
            at = (at + 1) & mask;
        }
        uint32_t is_new = table[at] == 0;
        uint32_t number = table[at] | (next & -is_new);
        table[at] = number;
        index[i] = number;
        seen[next] = key;
        next += is_new;
    }
    return next - 1;
}

/* Sorts seen[1 .. count] into `sorted`, and notes each key's number in `origin`. */
static void sort_keys(struct dedup *dedup, uint32_t count, unsigned bits, uint64_t *sorted)
{
    const uint64_t *seen = dedup->seen.items;
    uint32_t *starts = dedup->table.items;
    uint32_t *origin = dedup->origin.items;
    for (uint32_t n = 1; n <= count; n++) {
        starts[(seen[n] >> (64 - bits)) + 1]++;
    }
    uint32_t total = 0;
    for (size_t bucket = 0; bucket < (size_t)1 << bits; bucket++) {
        total += starts[bucket];
        starts[bucket] = total;
    }
    for (uint32_t n = 1; n <= count; n++) {
        origin[starts[seen[n] >> (64 - bits)]++] = n;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t number = origin[i];
        uint32_t at = i;
        for (; at > 0 && sorted[at - 1] > seen[number]; at--) {
            sorted[at] = sorted[at - 1];
            origin[at] = origin[at - 1];
        }
        sorted[at] = seen[number];
        origin[at] = number;
    }
}

bool dedup_group(struct dedup *dedup, struct id_group *group, struct error *error)
{
    size_t total = group->keys.count;
    size_t entries = (size_t)2 << bits_for(total);
    TRY(zero_table(&dedup->table, entries, error));
    TRY(ARRAY_RESERVE(&dedup->seen, total + 2, error));
    TRY(ARRAY_RESERVE(&dedup->origin, total, error));
    TRY(ARRAY_RESIZE(&group->index, total, error));
    uint32_t count = number_keys(dedup, group, entries - 1);
    unsigned bits = bits_for(count) + 1;
    TRY(zero_table(&dedup->table, ((size_t)1 << bits) + 1, error));
    TRY(ARRAY_RESIZE(&group->distinct, count, error));
    sort_keys(dedup, count, bits, group->distinct.items);

    uint32_t *rank = dedup->table.items;
    for (uint32_t i = 0; i < count; i++) {
        rank[dedup->origin.items[i]] = i;
    }
    for (size_t i = 0; i < total; i++) {
        group->index.items[i] = rank[group->index.items[i]];
    }
    return true;
}

bool dedup_batch(struct dedup *dedup, struct batch *batch, const size_t *slots, struct error *error)
{
    for (size_t g = 0; g < ID_GROUPS_MAX && slots[g]; g++) {
        batch->groups[g].slots = slots[g];
        TRY(dedup_group(dedup, &batch->groups[g], error));
    }
    return true;
}

void dedup_close(struct dedup *dedup)
{
    free(dedup->table.items);
    free(dedup->seen.items);
    free(dedup->origin.items);
}
