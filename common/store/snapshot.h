/* A store as it was at a cut, read by one thread while others go on updating it. */
#pragma once

#include "common/store/store.h"

struct snapshot_counters {
    uint64_t batches;
    uint64_t dense_updates;
    uint64_t sparse_updates;
    uint64_t evicted;
    const double *log_decays; /* by table */
};

struct snapshot_request {
    enum series series;
    struct capture_scope scope;
    uint64_t baseline_id;         /* under which the series counts changes from this cut on; or 0 */
    const atomic_bool *cancelled; /* once it is set, reading fails; it may be NULL */
};

struct snapshot;

/* Takes the cut, in a time that does not depend on the number of rows. No update is under way, and
 * the series has no other snapshot. For changes, snapshot_estimate() must have succeeded. */
struct snapshot *snapshot_create(struct store *store, struct snapshot_request request,
                                 struct error *error);

/* It first passes over what has not been read. Returns how long updates waited for the reader. */
double snapshot_destroy(struct snapshot *snapshot);

const struct store *snapshot_store(const struct snapshot *snapshot);
const struct snapshot_counters *snapshot_counters(const struct snapshot *snapshot);

/* *next is valid until the next call, and NULL at the end. Removals of keys that have a row again
 * come before any row, and rooms after all. Rows come in runs of one table and partition. */
bool snapshot_next(struct snapshot *snapshot, const struct captured **next, struct error *error);

/* The bytes of the series' next snapshot, from a sample of the rows. */
struct snapshot_sizes {
    uint64_t whole;
    uint64_t changes;
};

/* Fails unless the store knows all that has changed since the snapshot `baseline_id`. No snapshot
 * of the series is under way. */
bool snapshot_estimate(struct store *store, enum series series, uint64_t baseline_id,
                       bool weights_only, struct snapshot_sizes *sizes);
