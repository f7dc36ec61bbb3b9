/* The keys are split into a few parts, each with an index of its own: enough that replacing one
 * takes little time and memory, and few enough that a large one fills huge pages. An index uses
 * linear probing. A slot gets its key once, and then its row,
 * which is what makes it visible. A removal keeps the slot, so a reader's search for another key
 * never breaks off. An index that fills up is replaced by a new one, without the removed keys. */
#include "serving/row_map.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
    FIRST_CHUNK_SHIFT = 5,
    SLOT_EMPTY = 0,
    SLOT_REMOVED = 1,
    SLOT_FIRST_ROW = 2,
    SLOTS_MIN = 4,
    HUGE_PAGE_BYTES = 2 << 20,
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

/* Zeroed. Without huge pages, look-ups in a large model spend most of their time on TLB misses. */
static void *take_memory(size_t bytes, struct error *error)
{
    if (bytes < HUGE_PAGE_BYTES) {
        return allocate(1, bytes, error);
    }
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        error_set(error, STATUS_FAILED, "cannot grow the tables: %s", strerror(errno));
        return NULL;
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

static void return_memory(void *memory, size_t bytes)
{
    if (bytes < HUGE_PAGE_BYTES) {
        free(memory);
    } else {
        munmap(memory, bytes);
    }
}

static size_t index_bytes(size_t capacity)
{
    return sizeof(struct row_index) + capacity * sizeof(struct slot);
}

static void index_destroy(struct row_index *index)
{
    if (index) {
        return_memory(index, index_bytes(index->capacity));
    }
}

static size_t chunk_bytes(const struct row_map *map, size_t chunk)
{
    return map->values * sizeof(float) << FIRST_CHUNK_SHIFT << chunk;
}

static size_t part_of(uint64_t key)
{
    return key >> (64 - ROW_MAP_PART_BITS);
}

void row_map_reclaim(struct row_map *map)
{
    while (map->outgrown.count > 0) {
        index_destroy(map->outgrown.items[--map->outgrown.count]);
    }
}

void row_map_close(struct row_map *map)
{
    row_map_reclaim(map);
    for (size_t p = 0; p < ROW_MAP_PARTS; p++) {
        index_destroy(map->indexes[p]);
    }
    for (size_t c = 0; c < ROW_MAP_CHUNKS && map->chunks[c]; c++) {
        return_memory(map->chunks[c], chunk_bytes(map, c));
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
        indexes[i] =
            rows[i] ? NULL
                    : atomic_load_explicit(&map->indexes[part_of(keys[i])], memory_order_acquire);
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
    struct row_index *index = map->indexes[part_of(key)];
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
static bool renew_index(struct row_map *map, size_t part, struct error *error)
{
    struct row_index *old = map->indexes[part];
    size_t old_capacity = old ? old->capacity : 0;
    size_t kept = 0;
    for (size_t i = 0; i < old_capacity; i++) {
        kept += is_worth_keeping(map, &old->slots[i]);
    }
    size_t capacity = MIN(kept * 15 / 8 + SLOTS_MIN, UINT32_MAX);
    TRY(ARRAY_RESERVE(&map->outgrown, map->outgrown.count + 1, error));
    struct row_index *index = take_memory(index_bytes(capacity), error);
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
    atomic_store_explicit(&map->indexes[part], index, memory_order_release);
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
        map->chunks[chunk] = take_memory(chunk_bytes(map, chunk), error);
        TRY(map->chunks[chunk]);
    }
    *number = map->numbered++;
    return true;
}

bool row_map_put(struct row_map *map, uint64_t key, const float *row, struct error *error)
{
    size_t part = part_of(key);
    struct row_index *index = map->indexes[part];
    if (!index || index->used >= (uint64_t)index->capacity * 3 / 4) {
        TRY(renew_index(map, part, error));
        index = map->indexes[part];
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
    for (; cursor->part < ROW_MAP_PARTS; cursor->part++, cursor->slot = 0) {
        const struct row_index *index = map->indexes[cursor->part];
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
