#include "common/store/partition.h"

#include <assert.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a row's marks are its key's last byte");

enum {
    CHUNK_BYTES_MIN = 16 << 10,
    CHUNK_ROWS_MIN = 32,
    SMALL_CHUNK_BYTES_MIN = 64,
    LAST_GROWTH = 8, /* an index within this factor of its quota goes straight to that */
    FILL_PERCENT_MAX = 80,
    BUCKETS_MAX = 1 << 26,
    BUCKET_BYTES = BUCKET_SLOTS * sizeof(uint32_t),
};

/* The index of every empty partition. */
static const uint32_t NO_SLOTS[BUCKET_SLOTS];

/* A chunk is smaller than the full size by 2 to this power. */
static uint32_t halvings_of(const struct row_layout *layout, uint32_t chunk)
{
    return chunk < layout->small_chunks ? layout->small_chunks - chunk : 0;
}

static uint32_t rows_in_chunk(const struct row_layout *layout, uint32_t chunk)
{
    return layout->chunk_rows >> halvings_of(layout, chunk);
}

/* A quota has paid for full chunks, and they waste the least of it. */
struct row_layout row_layout_for(size_t values, struct arena *arena, struct quota quota)
{
    size_t row_bytes = (KEY_VALUES + values) * sizeof(float);
    struct row_layout layout = {values, CHUNK_BYTES_MIN, .arena = arena, .quota = quota};
    while (layout.chunk_bytes < CHUNK_ROWS_MIN * row_bytes) {
        layout.chunk_bytes *= 2;
    }
    layout.chunk_rows = (uint32_t)(layout.chunk_bytes / row_bytes);
    while (1U << layout.chunk_shift < layout.chunk_rows) {
        layout.chunk_shift++;
    }
    for (uint32_t rows = layout.chunk_rows / 2; !quota.rows && rows > 0; rows /= 2) {
        if (layout.chunk_bytes >> (layout.small_chunks + 1) >= SMALL_CHUNK_BYTES_MIN) {
            layout.small_chunks++;
            layout.small_rows += rows;
        }
    }
    return layout;
}

struct row_place {
    uint32_t chunk;
    uint32_t row; /* within it */
};

/* Of the n-th row to be created. */
static struct row_place place_of(const struct row_layout *layout, uint32_t n)
{
    if (n >= layout->small_rows) {
        n -= layout->small_rows;
        return (struct row_place){layout->small_chunks + n / layout->chunk_rows,
                                  n % layout->chunk_rows};
    }
    struct row_place place = {0, n};
    while (place.row >= rows_in_chunk(layout, place.chunk)) {
        place.row -= rows_in_chunk(layout, place.chunk++);
    }
    return place;
}

static uint32_t number_of(const struct row_layout *layout, struct row_place place)
{
    return 1 + (place.chunk << layout->chunk_shift) + place.row;
}

static float *row_at(const struct partition *partition, const struct row_layout *layout,
                     struct row_place place)
{
    return partition->chunks.items[place.chunk] + place.row * (KEY_VALUES + layout->values) +
           KEY_VALUES;
}

/* Partitions fill at one pace, so each has a limit of its own, or all would grow in the same step.
 */
void partition_init(struct partition *partition, size_t number)
{
    *partition =
        (struct partition){PTHREAD_MUTEX_INITIALIZER, (uint32_t *)NO_SLOTS,
                           .fill_percent = (uint32_t)(60 + number % 21), .number = (uint8_t)number};
}

void partition_close(struct partition *partition)
{
    free(partition->chunks.items);
}

float *partition_row(const struct partition *partition, const struct row_layout *layout, uint32_t n)
{
    return row_at(partition, layout, place_of(layout, n));
}

float *partition_rows_from(const struct partition *partition, const struct row_layout *layout,
                           uint32_t n, uint32_t *count)
{
    struct row_place place = place_of(layout, n);
    *count = MIN(rows_in_chunk(layout, place.chunk) - place.row, partition->rows - n);
    return row_at(partition, layout, place);
}

static uint32_t *bucket_at(const struct partition *partition, uint64_t number)
{
    return partition->slots + (number & partition->bucket_mask) * BUCKET_SLOTS;
}

float *partition_find(const struct partition *partition, const struct row_layout *layout,
                      uint64_t key)
{
    struct probe probe = partition_probe(partition, key);
    for (uint64_t number = key;; number++) {
        const uint32_t *bucket = bucket_at(partition, number);
        for (size_t i = 0; i < BUCKET_SLOTS; i++) {
            if (!bucket[i]) {
                return NULL;
            }
            if ((bucket[i] & probe.tag_mask) == probe.tag) {
                float *row = partition_row_of_slot(partition, layout, bucket[i]);
                if (row_key_low(row) == (key & KEY_LOW_BITS)) {
                    return row;
                }
            }
        }
    }
}

static void enter(struct partition *partition, uint64_t key, uint32_t row_number)
{
    uint32_t *bucket = bucket_at(partition, key);
    for (uint64_t number = key; bucket[BUCKET_SLOTS - 1];) {
        bucket = bucket_at(partition, ++number);
    }
    uint32_t used = 0;
    for (size_t i = 0; i < BUCKET_SLOTS; i++) {
        used += bucket[i] != 0;
    }
    bucket[used] = partition_probe(partition, key).tag | row_number;
}

static void enter_all(struct partition *partition, const struct row_layout *layout)
{
    for (uint32_t chunk = 0, left = partition->rows; left > 0; chunk++) {
        const float *row = partition->chunks.items[chunk] + KEY_VALUES;
        uint32_t count = MIN(left, rows_in_chunk(layout, chunk));
        for (uint32_t place = 0; place < count; place++, row += KEY_VALUES + layout->values) {
            enter(partition, row_key_low(row), number_of(layout, (struct row_place){chunk, place}));
        }
        left -= count;
    }
}

static bool grow_index(struct partition *partition, const struct row_layout *layout,
                       struct error *error)
{
    size_t old_buckets = partition->grow_at ? (size_t)partition->bucket_mask + 1 : 0;
    size_t buckets = MAX(2 * old_buckets, 1);
    bool is_last = layout->quota.buckets && old_buckets * LAST_GROWTH >= layout->quota.buckets;
    buckets = is_last ? layout->quota.buckets : buckets;
    if (buckets > BUCKETS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "a partition of a table is full");
    }
    uint32_t *slots = arena_take(layout->arena, buckets * BUCKET_BYTES, error);
    TRY(slots);
    if (old_buckets) {
        arena_return(layout->arena, partition->slots, old_buckets * BUCKET_BYTES);
    }
    partition->slots = slots;
    partition->bucket_mask = (uint32_t)buckets - 1;
    /* The tag has the bits that no row's number can need. */
    uint32_t highest = number_of(layout, place_of(layout, (uint32_t)(buckets * BUCKET_SLOTS - 1)));
    partition->tag_mask = (uint32_t)(UINT64_MAX << (32 - __builtin_clz(highest)));
    partition->grow_at =
        is_last ? UINT32_MAX : (uint32_t)(buckets * BUCKET_SLOTS * partition->fill_percent / 100);
    enter_all(partition, layout);
    return true;
}

float *partition_add(struct partition *partition, const struct row_layout *layout, uint64_t key,
                     struct error *error)
{
    if (partition->rows == partition->grow_at && !grow_index(partition, layout, error)) {
        return NULL;
    }
    struct row_place place = place_of(layout, partition->rows);
    if (place.chunk == partition->chunks.count) {
        size_t bytes = layout->chunk_bytes >> halvings_of(layout, place.chunk);
        float *rows = arena_take(layout->arena, bytes, error);
        if (!rows || !ARRAY_PUSH(&partition->chunks, rows, error)) {
            return NULL;
        }
    }
    float *row = row_at(partition, layout, place);
    partition->rows++;
    memcpy(row - KEY_VALUES, &key, sizeof key);
    enter(partition, key, number_of(layout, place));
    return row;
}

uint32_t partition_rows_for(uint32_t buckets)
{
    return buckets > BUCKETS_MAX
               ? 0
               : (uint32_t)((uint64_t)buckets * BUCKET_SLOTS * FILL_PERCENT_MAX / 100);
}

/* The outgrown indexes count too, since nothing may come to need their memory. */
uint64_t partition_bytes_for(const struct row_layout *layout, struct quota quota)
{
    uint64_t index = (uint64_t)quota.buckets * BUCKET_BYTES;
    return index + 2 * index / LAST_GROWTH +
           howmany((uint64_t)quota.rows, layout->chunk_rows) *
               (layout->chunk_bytes + 2 * sizeof(float *));
}

size_t partition_sample(const struct partition *partition, const struct row_layout *layout,
                        const float **rows, size_t most)
{
    size_t count = 0;
    for (uint64_t home = 0; home <= partition->bucket_mask && count < most / 2; home++) {
        /* A bucket's rows lie between its start and the next empty slot. */
        for (size_t i = 0; count < most; i++) {
            uint32_t slot = bucket_at(partition, home + i / BUCKET_SLOTS)[i % BUCKET_SLOTS];
            if (!slot) {
                break;
            }
            rows[count] = partition_row_of_slot(partition, layout, slot);
            count += (row_key_low(rows[count]) & partition->bucket_mask) == home;
        }
    }
    return count;
}

/* The last row takes a removed one's place, and the index is made anew: for an eighth of the rows
 * that is as quick as mending it, and it keeps look-ups free of tombstones. */
uint32_t partition_remove_cold(struct partition *partition, const struct row_layout *layout,
                               struct ageing ageing, uint64_t coldness)
{
    assert(layout->chunk_rows > 0);
    size_t stride = KEY_VALUES + layout->values;
    uint32_t removed = 0;
    for (uint32_t chunk = 0, n = 0; n < partition->rows; chunk++) {
        float *row = partition->chunks.items[chunk] + KEY_VALUES;
        for (uint32_t end = n + rows_in_chunk(layout, chunk); n < MIN(end, partition->rows);) {
            if (row_coldness(row, ageing) < coldness) {
                n++;
                row += stride;
                continue;
            }
            layout->before_removal(layout->context, partition, row);
            float *last = partition_row(partition, layout, --partition->rows);
            memmove(row - KEY_VALUES, last - KEY_VALUES, stride * sizeof(float));
            memset(last, 0, layout->values * sizeof(float));
            removed++;
        }
    }
    if (removed > 0) {
        partition->compactions++;
        memset(partition->slots, 0, ((size_t)partition->bucket_mask + 1) * BUCKET_BYTES);
        enter_all(partition, layout);
    }
    return removed;
}
