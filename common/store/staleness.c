#include "common/store/staleness.h"

#include "common/base/array.h"

void staleness_add(struct staleness_histogram *histogram, uint64_t updates, uint64_t batches)
{
    uint_fast64_t max = histogram->max;
    while (updates > max && !atomic_compare_exchange_weak(&histogram->max, &max, updates)) {
    }
    histogram->counts[MIN(updates, STALENESS_COUNTS - 1)] += batches;
    histogram->total += batches;
}

struct staleness staleness_read(const struct staleness_histogram *histogram)
{
    uint64_t total = histogram->total;
    struct staleness staleness = {0, histogram->max};
    uint64_t seen = histogram->counts[0];
    while (2 * seen < total && staleness.median < STALENESS_COUNTS - 1) {
        seen += histogram->counts[++staleness.median];
    }
    return staleness;
}

double staleness_damping(uint64_t updates)
{
    return updates <= STALENESS_UNDAMPED ? 1 : STALENESS_UNDAMPED / (double)updates;
}
