/* Where a trainer's slices stand in their data, outside sync mode. Batches are begun and applied in
 * any order, but a mark passes one only once all before it are applied, so none can be lost.
 * No I/O and no locks. */
#pragma once

#include "common/base/array.h"
#include "common/checkpoint/position.h"
#include "common/store/shard.h"

/* A batch that has been begun. */
struct flight {
    uint32_t slice;
    uint64_t epoch;
    uint64_t round;
    bool dry; /* it is its slice's last in the epoch */
    uint64_t examples;
    uint64_t bad_lines;
    bool applied;
};

/* These count batches: settled <= applied <= begun. The first two differ in geo mode, where a batch
 * is applied to a local copy long before the pservers have it. */
struct bookmark {
    struct range slices;
    uint64_t begun;
    uint64_t applied;
    uint64_t settled;
    struct ARRAY_OF(struct flight) flights; /* from `applied` to `begun` */
    struct mark applied_marks[SLICES_MAX];  /* from slices.begin */
    struct mark marks[SLICES_MAX];          /* likewise, after `settled` batches */
};

/* The first batch will have the number `first`. */
void bookmark_init(struct bookmark *bookmark, struct range slices, const struct position *start,
                   uint64_t first);
void bookmark_close(struct bookmark *bookmark);

bool bookmark_begin(struct bookmark *bookmark, uint64_t number, struct flight flight,
                    struct error *error);
void bookmark_apply(struct bookmark *bookmark, uint64_t number);
/* Every slice has been applied up to the start of this epoch, also one that had no data. */
void bookmark_reach_epoch(struct bookmark *bookmark, uint64_t epoch);
/* The pservers have all that has been applied. */
void bookmark_settle(struct bookmark *bookmark);
