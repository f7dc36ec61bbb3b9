/* The span from the first id to the last is cut into equal buckets, and a search bisects one of
 * them. Ids are hashes or serial numbers, so a bucket is usually a cache line or two. However they
 * bunch, it is no more than the whole array. */
#include "serving/id_index.h"

#include "common/base/array.h"

enum {
    BUCKET_IDS_MIN = 8, /* on average */
    BUCKETS_MAX = 1 << 20
};

/* An id outside the span gets some bucket, where it is not found. */
static size_t bucket_of(const struct id_index *index, int64_t id)
{
    return MIN(((uint64_t)id - (uint64_t)index->ids[0]) >> index->shift, index->last_bucket);
}

bool id_index_init(struct id_index *index, const int64_t *ids, size_t count, struct error *error)
{
    *index = (struct id_index){.ids = ids, .count = count};
    if (count == 0) {
        return true;
    }
    uint64_t span = (uint64_t)ids[count - 1] - (uint64_t)ids[0];
    size_t most = MIN(MAX(count / BUCKET_IDS_MIN, 2), BUCKETS_MAX);
    while (span >> index->shift >= most) {
        index->shift++;
    }
    index->last_bucket = span >> index->shift;
    size_t *starts = index->starts = allocate(index->last_bucket + 2, sizeof *starts, error);
    TRY(starts);
    for (size_t i = 0; i < count; i++) {
        starts[bucket_of(index, ids[i]) + 1] = i + 1;
    }
    for (size_t bucket = 1; bucket <= index->last_bucket; bucket++) {
        starts[bucket] = MAX(starts[bucket], starts[bucket - 1]);
    }
    return true;
}

void id_index_close(struct id_index *index)
{
    free(index->starts);
}

/* The searches keep in step, so that their cache misses overlap. Each has as many places as the
 * largest of their buckets: a bisection may run on into the next, as those ids are larger. */
void id_index_find(const struct id_index *index, const int64_t *wanted, size_t count,
                   size_t *places)
{
    if (index->count == 0) {
        for (size_t i = 0; i < count; i++) {
            places[i] = ID_ABSENT;
        }
        return;
    }
    const int64_t *ids = index->ids;
    for (size_t i = 0; i < count; i++) {
        places[i] = bucket_of(index, wanted[i]);
        __builtin_prefetch(&index->starts[places[i]]);
    }
    size_t left = 1;
    for (size_t i = 0; i < count; i++) {
        const size_t *bucket = &index->starts[places[i]];
        places[i] = bucket[0];
        left = MAX(left, bucket[1] - bucket[0]);
        __builtin_prefetch(ids + bucket[0]);
        __builtin_prefetch(ids + bucket[1]);
    }
    for (size_t i = 0; i < count; i++) {
        places[i] = MIN(places[i], index->count - left);
    }
    for (; left > 1; left -= left / 2) {
        size_t half = left / 2;
        for (size_t i = 0; i < count; i++) {
            places[i] += half * (ids[places[i] + half] <= wanted[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        places[i] = ids[places[i]] == wanted[i] ? places[i] : ID_ABSENT;
    }
}
