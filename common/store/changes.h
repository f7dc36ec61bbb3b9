/* What a store knows of how it has changed since its cuts. Each series of snapshots has its own.
 *
 * Every row and dense block has a byte of marks, with two bits for each series. One says that it
 * has changed since the series' last cut. The other is a parity, which the store flips at each cut:
 * while a row's differs from the store's, the snapshot has yet to see it. So a cut touches no row,
 * and nothing has to be cleared afterwards. */
#pragma once

#include <stdatomic.h>

#include "common/store/capture.h"
#include "common/store/removal_log.h"

enum series {
    SERIES_SAVES,
    SERIES_PUBLICATIONS,
    SERIES_COPIES, /* of the best model, or for --export */
    SERIES_COUNT,
};

static inline uint8_t mark_parity(enum series series)
{
    return (uint8_t)(1 << series);
}

static inline uint8_t mark_changed(enum series series)
{
    return (uint8_t)(1 << SERIES_COUNT << series);
}

enum {
    MARKS_PARITY = (1 << SERIES_COUNT) - 1,
    MARKS_CHANGED = MARKS_PARITY << SERIES_COUNT,
};

/* These change only while the store is at rest. */
struct changes {
    _Atomic uint8_t parities; /* another series may be scanning at a cut */
    struct series_state {
        struct capture *capture; /* valid while it has yet to see some row or block */
        /* The snapshot that the changes count from, or 0; then `removals` is NULL. */
        uint64_t baseline_id;
        struct removal_log *removals;
        uint32_t baseline_step;
        bool knows_baseline_step;
    } series[SERIES_COUNT];
};

/* Of a row that has just been updated. */
static inline uint8_t changes_fresh_marks(const struct changes *changes)
{
    return changes->parities | MARKS_CHANGED;
}

static inline bool changes_await(const struct changes *changes, enum series series, uint8_t marks)
{
    return (marks ^ changes->parities) & mark_parity(series);
}
