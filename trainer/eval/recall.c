/* An item that comes several times stands as its first example has it. A tie counts against the
 * query, so a model that gives every item one score recalls none. */
#include "trainer/eval/recall.h"

#include <assert.h>

#include "common/simd/simd.h"

enum {
    QUERIES_AT_ONCE = 64
};

struct candidates {
    uint32_t *places;      /* by the batch's distinct ids: 1 + its row of `vectors`, or 0 */
    struct floats vectors; /* [count, width] */
    size_t count;
    struct floats scores; /* [QUERIES_AT_ONCE, count] */
};

static uint32_t id_at(struct retrieved retrieved, size_t example)
{
    const struct id_group *ids = retrieved.ids;
    return ids->index.items[id_group_cell(ids, example * ids->slots + retrieved.slot)];
}

static bool list_candidates(struct candidates *candidates, struct retrieved retrieved,
                            size_t examples, struct error *error)
{
    candidates->places = allocate(retrieved.ids->distinct.count, sizeof(uint32_t), error);
    TRY(candidates->places);
    for (size_t e = 0; e < examples; e++) {
        uint32_t *place = &candidates->places[id_at(retrieved, e)];
        if (*place == 0) {
            *place = (uint32_t)++candidates->count;
            TRY(ARRAY_APPEND(&candidates->vectors, retrieved.items + e * retrieved.width,
                             retrieved.width, error));
        }
    }
    return ARRAY_RESIZE(&candidates->scores, QUERIES_AT_ONCE * candidates->count, error);
}

static uint32_t rank_among(const float *scores, size_t count, size_t own)
{
    uint32_t rank = 0;
    for (size_t c = 0; c < count; c++) {
        rank += scores[c] >= scores[own];
    }
    return rank;
}

static bool rank_items(struct recalled *recalled, const struct candidates *candidates,
                       struct retrieved retrieved, const struct batch *batch, struct error *error)
{
    size_t count = candidates->count;
    size_t width = retrieved.width;
    float *scores = candidates->scores.items;
    recalled->chance = MIN((double)RECALL_K / (double)count, 1);
    for (size_t first = 0; first < batch->examples; first += QUERIES_AT_ONCE) {
        size_t rows = MIN(batch->examples - first, QUERIES_AT_ONCE);
        simd->dot_rows(
            (struct matrix){scores, rows, count, count},
            (struct matrix){(float *)retrieved.queries + first * width, rows, width, width},
            (struct matrix){candidates->vectors.items, count, width, width});
        if (!simd->all_finite(scores, rows * count)) {
            return metrics_fail_not_finite(error);
        }
        for (size_t r = 0; r < rows; r++) {
            size_t own = candidates->places[id_at(retrieved, first + r)] - 1;
            recalled->ranks[first + r] = rank_among(scores + r * count, count, own);
        }
    }
    return true;
}

bool recall_find(struct recalled *recalled, struct retrieved retrieved, const struct batch *batch,
                 struct error *error)
{
    assert(batch->examples <= EVALUATION_BATCH);
    struct candidates candidates = {0};
    bool ok = list_candidates(&candidates, retrieved, batch->examples, error) &&
              rank_items(recalled, &candidates, retrieved, batch, error);
    free(candidates.places);
    free(candidates.vectors.items);
    free(candidates.scores.items);
    return ok;
}
