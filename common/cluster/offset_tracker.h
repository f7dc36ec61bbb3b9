/* Where a trainer's slices stand in their data, outside sync mode. Batches are begun and applied in
 * any order, but a data offset passes a batch only once all before it are applied, so a restart
 * from the offsets loses none. No I/O and no locks. */
#pragma once

#include "common/base/array.h"
#include "common/checkpoint/position.h"
#include "common/store/shard.h"

/* A batch that has been begun. */
struct in_flight_batch {
    uint32_t slice;
    uint64_t epoch;
    uint64_t round;
    bool end_of_epoch; /* it is its slice's last in the epoch */
    uint64_t examples;
    uint64_t bad_lines;
    bool applied;
};

/* These count batches: settled <= applied <= begun. The first two differ in geo mode, where a batch
 * is applied to a local copy long before the pservers have it. */
struct offset_tracker {
    struct range slices;
    uint64_t begun;
    uint64_t applied;
    uint64_t settled;
    struct ARRAY_OF(struct in_flight_batch) in_flight; /* from `applied` to `begun` */
    struct data_offset applied_offsets[SLICES_MAX];    /* from slices.begin */
    struct data_offset offsets[SLICES_MAX];            /* likewise, after `settled` batches */
};

/* The first batch will have the number `first`. */
void offset_tracker_init(struct offset_tracker *tracker, struct range slices,
                         const struct position *start, uint64_t first);
void offset_tracker_close(struct offset_tracker *tracker);

bool offset_tracker_begin(struct offset_tracker *tracker, uint64_t number,
                          struct in_flight_batch in_flight, struct error *error);
void offset_tracker_apply(struct offset_tracker *tracker, uint64_t number);
/* Every slice has been applied up to the start of this epoch, also one that had no data. */
void offset_tracker_reach_epoch(struct offset_tracker *tracker, uint64_t epoch);
/* The pservers have all that has been applied. */
void offset_tracker_settle(struct offset_tracker *tracker);
