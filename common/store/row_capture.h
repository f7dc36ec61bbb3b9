/* Shows a partition's rows to the snapshots that are under way: each row once, either when the
 * snapshot's scan reaches it or just before it changes. The caller holds the partition's lock. */
#pragma once

#include "common/store/changes.h"
#include "common/store/partition.h"

/* What that takes to know of a table. */
struct tracked_table {
    struct changes *changes;
    const struct row_layout *layout;
    uint16_t index;
    size_t width;
    size_t decay_offset; /* 0 if it does not decay lazily */
    size_t stamp_offset;
    uint64_t ttl_steps;
    size_t sketch_bytes;
};

/* Of a row in a snapshot. */
size_t row_capture_bytes(const struct tracked_table *table, bool weights_only);

/* Both are needed only while the partition has `unscanned` series. */
void row_capture_before_update(const struct tracked_table *table, const struct partition *partition,
                               float *row);
void row_capture_before_counting(const struct tracked_table *table, struct partition *partition);

/* A row_layout's hook, for a tracked table. */
void row_capture_before_removal(const void *tracked, const struct partition *partition, float *row);

/* A zeroed one is at the start of a partition. */
struct row_scan {
    uint32_t next;
    uint32_t compactions; /* the partition's, when it last went on */
};

/* Takes the next few rows into `buffer`. True once the series has seen the whole partition. */
bool row_capture_scan(const struct tracked_table *table, struct partition *partition,
                      enum series series, struct row_scan *scan, struct chars *buffer);
