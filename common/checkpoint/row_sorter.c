#include "common/checkpoint/row_sorter.h"

#include <math.h>
#include <string.h>

#include "common/base/sort.h"

enum {
    BUFFER_BYTES = 128 << 10, /* for each bucket */
    BUCKET_BYTES_MIN = 4 << 20
};

/* Larger buckets take more memory to sort, and smaller ones take more buffers. */
uint64_t row_sorter_bucket_bytes(uint64_t total_bytes)
{
    return MAX((uint64_t)sqrt((double)total_bytes * BUFFER_BYTES / 2), BUCKET_BYTES_MIN);
}

static size_t row_bytes(const struct row_sorter *sorter)
{
    return sorter->width * sizeof(float);
}

bool row_sorter_plan(struct row_sorter *sorter, struct ids *sample, size_t thinning,
                     uint64_t bucket_bytes, struct error *error)
{
    size_t stride = MAX(bucket_bytes / (sizeof(int64_t) + row_bytes(sorter)) / thinning, 1);
    sort_in_place(sample->items, sample->count);
    for (size_t i = stride; i < sample->count; i += stride) {
        TRY(ARRAY_PUSH(&sorter->bounds, sample->items[i], error));
    }
    for (size_t i = 0; i <= sorter->bounds.count; i++) {
        struct row_bucket empty = {0};
        TRY(ARRAY_PUSH(&sorter->buckets, empty, error));
    }
    return true;
}

static struct row_bucket *bucket_of(const struct row_sorter *sorter, int64_t id)
{
    return &sorter->buckets.items[sorted_rank(sorter->bounds.items, sorter->bounds.count, id)];
}

void row_sorter_count(struct row_sorter *sorter, int64_t id)
{
    bucket_of(sorter, id)->rows++;
    sorter->rows++;
}

void row_sorter_place(struct row_sorter *sorter, const struct draft_file *file, uint64_t ids_at,
                      uint64_t rows_at)
{
    sorter->file = file;
    sorter->ids_at = ids_at;
    sorter->rows_at = rows_at;
    for (size_t i = 1; i < sorter->buckets.count; i++) {
        const struct row_bucket *before = &sorter->buckets.items[i - 1];
        sorter->buckets.items[i].first = before->first + before->rows;
    }
}

static bool write_rows(const struct row_sorter *sorter, uint64_t first, const struct ids *ids,
                       const float *values, struct error *error)
{
    TRY(draft_write(sorter->file, sorter->ids_at + first * sizeof(int64_t), ids->items,
                    ids->count * sizeof(int64_t), error));
    return draft_write(sorter->file, sorter->rows_at + first * row_bytes(sorter), values,
                       ids->count * row_bytes(sorter), error);
}

static bool flush(const struct row_sorter *sorter, struct row_bucket *bucket, struct error *error)
{
    TRY(write_rows(sorter, bucket->first + bucket->written, &bucket->ids, bucket->values.items,
                   error));
    bucket->written += bucket->ids.count;
    bucket->ids.count = 0;
    bucket->values.count = 0;
    return true;
}

bool row_sorter_add(struct row_sorter *sorter, int64_t id, const float *row, struct error *error)
{
    struct row_bucket *bucket = bucket_of(sorter, id);
    size_t most = MIN(howmany(BUFFER_BYTES, sizeof id + row_bytes(sorter)), bucket->rows);
    TRY(ARRAY_RESERVE(&bucket->ids, most, error));
    TRY(ARRAY_RESERVE(&bucket->values, most * sorter->width, error));
    TRY(ARRAY_PUSH(&bucket->ids, id, error));
    TRY(ARRAY_APPEND(&bucket->values, row, sorter->width, error));
    return bucket->ids.count < most || flush(sorter, bucket, error);
}

static void free_buffers(struct row_bucket *bucket)
{
    free(bucket->ids.items);
    free(bucket->values.items);
    bucket->ids = (struct ids){0};
    bucket->values = (struct floats){0};
}

/* Reads it into `read`'s buffers, and sorts it into `sorted`'s. */
static bool sort_bucket(const struct row_sorter *sorter, const struct row_bucket *bucket,
                        struct row_bucket *read, struct row_bucket *sorted, struct error *error)
{
    size_t count = bucket->rows;
    size_t width = sorter->width;
    TRY(ARRAY_RESIZE(&read->ids, count, error));
    TRY(ARRAY_RESIZE(&read->values, count * width, error));
    TRY(ARRAY_RESIZE(&sorted->values, count * width, error));
    TRY(draft_read(sorter->file, sorter->ids_at + bucket->first * sizeof(int64_t), read->ids.items,
                   count * sizeof(int64_t), error));
    TRY(draft_read(sorter->file, sorter->rows_at + bucket->first * row_bytes(sorter),
                   read->values.items, count * row_bytes(sorter), error));
    sorted->ids.count = 0;
    TRY(ARRAY_APPEND(&sorted->ids, read->ids.items, count, error));
    sort_in_place(sorted->ids.items, count);
    for (size_t i = 0; i < count; i++) {
        size_t rank = sorted_rank(sorted->ids.items, count, read->ids.items[i]);
        memcpy(sorted->values.items + rank * width, read->values.items + i * width,
               row_bytes(sorter));
    }
    return write_rows(sorter, bucket->first, &sorted->ids, sorted->values.items, error);
}

bool row_sorter_finish(struct row_sorter *sorter, struct error *error)
{
    for (size_t i = 0; i < sorter->buckets.count; i++) {
        struct row_bucket *bucket = &sorter->buckets.items[i];
        TRY(flush(sorter, bucket, error));
        free_buffers(bucket);
        if (bucket->written != bucket->rows) {
            return FAIL(error, STATUS_FAILED, "the embeddings changed while they were being read");
        }
    }
    struct row_bucket read = {0};
    struct row_bucket sorted = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < sorter->buckets.count; i++) {
        ok = sort_bucket(sorter, &sorter->buckets.items[i], &read, &sorted, error);
    }
    free_buffers(&read);
    free_buffers(&sorted);
    return ok;
}

void row_sorter_close(struct row_sorter *sorter)
{
    for (size_t i = 0; i < sorter->buckets.count; i++) {
        free_buffers(&sorter->buckets.items[i]);
    }
    free(sorter->buckets.items);
    free(sorter->bounds.items);
}
