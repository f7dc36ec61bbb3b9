/* Keeps a partition within its quota, and clears out its expired rows.
 *
 * An expired row counts as absent from the step at which it expires, so when it is cleared out
 * changes no result. Eviction does: it depends on the quota, and so on the number of pservers.
 *
 * A checkpoint holds no expired row, so a restored partition has fewer rows than the one that was
 * saved, in other places. Both must go on alike. So the time of an eviction follows from the
 * partition's `room`, which is saved, and in which an expired row that starts again counts like a
 * new one. Its victims follow from the keys and stamps of the live rows. */
#pragma once

#include "common/store/partition.h"
#include "common/store/schema.h"
#include "common/store/shard.h"

/* A partition always has room for this many more rows after retention_tidy(). */
enum {
    ROOM_ROWS = 128
};

static inline bool retention_stamps_rows(const struct retention *retention)
{
    return retention->ttl_steps || retention->memory_limit;
}

/* Of one partition; 0 if every key is admitted. */
size_t retention_sketch_bytes(const struct retention *retention);

/* The largest quotas, in proportion to the tables' shares, with which the shard stays within the
 * memory limit. They start zeroed, and stay so with no limit. A frozen table cannot be loaded past
 * its own. row_values[t] is the size of a row of table t. */
bool retention_find_quotas(const struct schema *schema, struct shard shard,
                           const size_t *row_values, struct quota *quotas, struct error *error);

struct removals {
    uint32_t expired;
    uint32_t evicted;
};

/* Call it before adding rows, whenever the partition has no room left. */
struct removals retention_tidy(const struct retention *retention, struct partition *partition,
                               const struct row_layout *layout, struct ageing ageing);

/* Call it once the partition has its rows back. They may have been saved under a larger quota. */
void retention_restore_room(struct partition *partition, const struct row_layout *layout,
                            uint32_t room);
