/* Each partition has an index with linear probing. A slot gets its key once, and then its row,
 * which is what makes it visible. A removal keeps the slot, so a reader's search for another key
 * never breaks off. An index that fills up is replaced by a new one, without the removed keys. */
#include "serving/row_map.h"

#include <string.h>

enum {
    FIRST_CHUNK_SHIFT = 5,
    SLOT_EMPTY = 0,
    SLOT_REMOVED = 1,
    SLOT_FIRST_ROW = 2,
    SLOTS_MIN = 4,
};

/* In halves, a slot takes 12 bytes. */
struct slot {
    uint32_t key_low;
    uint32_t key_high;
    _Atomic uint32_t row;
};

struct row_index {
    uint32_t capacity;
    uint32_t used;
    struct slot slots[];
};

const float ROW_REMOVED[1];

void row_map_reclaim(struct row_map *map)
{
    while (map->outgrown.count > 0) {
        free(map->outgrown.items[--map->outgrown.count]);
    }
}

void row_map_close(struct row_map *map)
{
    row_map_reclaim(map);
    for (size_t p = 0; p < PARTITIONS; p++) {
        free(map->indexes[p]);
    }
    for (size_t c = 0; c < ROW_MAP_CHUNKS; c++) {
        free(map->chunks[c]);
    }
    free(map->free_rows.items);
    free(map->outgrown.items);
}

static unsigned chunk_of(uint32_t number)
{
    return (unsigned)(63 - __builtin_clzll((number >> FIRST_CHUNK_SHIFT) + 1ULL));
}

static size_t rows_before(unsigned chunk)
{
    return (((size_t)1 << chunk) - 1) << FIRST_CHUNK_SHIFT;
}

static float *row_at(const struct row_map *map, uint32_t number)
{
    unsigned chunk = chunk_of(number);
    return map->chunks[chunk] + (number - rows_before(chunk)) * map->values;
}

const float *row_map_row(const struct row_map *map, uint32_t number)
{
    return row_at(map, number);
}

/* An overlay is merged in the order of its slots. With the same bits of the key, that would crowd
 * one end of the other map's index. */
static struct slot *home_of(const struct row_map *map, struct row_index *index, uint64_t key)
{
    uint32_t bits = (uint32_t)(map->is_overlay ? key >> 24 : key);
    return &index->slots[(uint64_t)bits * index->capacity >> 32];
}

static uint64_t key_in(const struct slot *slot)
{
    return (uint64_t)slot->key_high << 32 | slot->key_low;
}

/* The key's slot, or the empty one where it belongs; and what that held. */
static inline struct slot *search(struct row_index *index, struct slot *slot, uint64_t key,
                                  uint32_t *row)
{
    while ((*row = atomic_load_explicit(&slot->row, memory_order_acquire)) != SLOT_EMPTY &&
           key_in(slot) != key) {
        slot = slot + 1 == index->slots + index->capacity ? index->slots : slot + 1;
    }
    return slot;
}

void row_map_find(const struct row_map *map, const uint64_t *keys, size_t count, const float **rows)
{
    struct row_index *indexes[ROW_MAP_RUN_MAX];
    struct slot *homes[ROW_MAP_RUN_MAX];
    for (size_t i = 0; i < count; i++) {
        indexes[i] = rows[i] ? NULL
                             : atomic_load_explicit(&map->indexes[key_partition(keys[i])],
                                                    memory_order_acquire);
        homes[i] = indexes[i] ? home_of(map, indexes[i], keys[i]) : NULL;
        __builtin_prefetch(homes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t row = SLOT_EMPTY;
        if (indexes[i]) {
            search(indexes[i], homes[i], keys[i], &row);
        }
        if (row >= SLOT_FIRST_ROW) {
            rows[i] = row_at(map, row - SLOT_FIRST_ROW);
            __builtin_prefetch(rows[i]);
            __builtin_prefetch(rows[i] + map->values - 1);
        } else if (row == SLOT_REMOVED && map->is_overlay) {
            rows[i] = ROW_REMOVED;
        }
    }
}

int64_t row_map_number(const struct row_map *map, uint64_t key)
{
    struct row_index *index = map->indexes[key_partition(key)];
    uint32_t row = SLOT_EMPTY;
    if (index) {
        search(index, home_of(map, index, key), key, &row);
    }
    return row >= SLOT_FIRST_ROW ? (int64_t)row - SLOT_FIRST_ROW : -1;
}

static bool is_worth_keeping(const struct row_map *map, const struct slot *slot)
{
    uint32_t row = atomic_load_explicit(&slot->row, memory_order_relaxed);
    return row >= SLOT_FIRST_ROW || (row == SLOT_REMOVED && map->is_overlay);
}

static void fill_slot(struct row_index *index, struct slot *slot, uint64_t key, uint32_t row)
{
    slot->key_low = (uint32_t)key;
    slot->key_high = (uint32_t)(key >> 32);
    atomic_store_explicit(&slot->row, row, memory_order_release);
    index->used++;
}

/* The new index is a little over half full. */
static bool renew_index(struct row_map *map, size_t partition, struct error *error)
{
    struct row_index *old = map->indexes[partition];
    size_t old_capacity = old ? old->capacity : 0;
    size_t kept = 0;
    for (size_t i = 0; i < old_capacity; i++) {
        kept += is_worth_keeping(map, &old->slots[i]);
    }
    size_t capacity = MIN(kept * 15 / 8 + SLOTS_MIN, UINT32_MAX);
    TRY(ARRAY_RESERVE(&map->outgrown, map->outgrown.count + 1, error));
    struct row_index *index = allocate(1, sizeof *index + capacity * sizeof(struct slot), error);
    TRY(index);
    index->capacity = (uint32_t)capacity;
    for (size_t i = 0; i < old_capacity; i++) {
        const struct slot *slot = &old->slots[i];
        if (is_worth_keeping(map, slot)) {
            uint64_t key = key_in(slot);
            fill_slot(index, search(index, home_of(map, index, key), key, &(uint32_t){0}), key,
                      slot->row);
        }
    }
    atomic_store_explicit(&map->indexes[partition], index, memory_order_release);
    map->outgrown.items[map->outgrown.count++] = old;
    if (!map->has_readers) {
        row_map_reclaim(map);
    }
    return true;
}

/* What has not been touched of the newest chunk takes no memory. */
static bool take_row(struct row_map *map, uint32_t *number, struct error *error)
{
    if (map->free_rows.count > 0) {
        *number = map->free_rows.items[--map->free_rows.count];
        return true;
    }
    unsigned chunk = chunk_of(map->numbered);
    if (chunk == ROW_MAP_CHUNKS) {
        return FAIL(error, STATUS_TOO_LARGE, "a table has too many embeddings for one process");
    }
    if (!map->chunks[chunk]) {
        map->chunks[chunk] =
            allocate((size_t)1 << chunk << FIRST_CHUNK_SHIFT, map->values * sizeof(float), error);
        TRY(map->chunks[chunk]);
    }
    *number = map->numbered++;
    return true;
}

bool row_map_put(struct row_map *map, uint64_t key, const float *row, struct error *error)
{
    size_t partition = key_partition(key);
    struct row_index *index = map->indexes[partition];
    if (!index || index->used >= (uint64_t)index->capacity * 3 / 4) {
        TRY(renew_index(map, partition, error));
        index = map->indexes[partition];
    }
    uint32_t held;
    struct slot *slot = search(index, home_of(map, index, key), key, &held);
    uint32_t entry;
    if (row == ROW_REMOVED) {
        TRY(held < SLOT_FIRST_ROW || ARRAY_PUSH(&map->free_rows, held - SLOT_FIRST_ROW, error));
        entry = held != SLOT_EMPTY || map->is_overlay ? SLOT_REMOVED : SLOT_EMPTY;
    } else {
        uint32_t number = held - SLOT_FIRST_ROW;
        TRY(held >= SLOT_FIRST_ROW || take_row(map, &number, error));
        memcpy(row_at(map, number), row, map->values * sizeof(float));
        entry = number + SLOT_FIRST_ROW;
    }
    if (held == SLOT_EMPTY && entry != held) {
        fill_slot(index, slot, key, entry);
    } else if (entry != held) {
        atomic_store_explicit(&slot->row, entry, memory_order_release);
    }
    return true;
}

bool row_map_next(const struct row_map *map, struct row_cursor *cursor, uint64_t *key,
                  const float **row)
{
    for (; cursor->partition < PARTITIONS; cursor->partition++, cursor->slot = 0) {
        const struct row_index *index = map->indexes[cursor->partition];
        while (index && cursor->slot < index->capacity) {
            const struct slot *slot = &index->slots[cursor->slot++];
            if (is_worth_keeping(map, slot)) {
                *key = key_in(slot);
                *row = slot->row == SLOT_REMOVED ? ROW_REMOVED
                                                 : row_at(map, slot->row - SLOT_FIRST_ROW);
                return true;
            }
        }
    }
    return false;
}
