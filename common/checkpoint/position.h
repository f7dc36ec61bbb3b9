/* How far a job has come. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/limits.h"

/* A slice's place in its data: its first batch that is not applied, and how much is. */
struct data_offset {
    uint64_t epoch;
    uint64_t round; /* within the epoch */
    uint64_t batches;
    uint64_t examples;
    uint64_t bad_lines;
};

/* The trainers' traffic and the job's health. */
struct totals {
    uint64_t pushes;
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t staleness_max;
    uint64_t recoveries;
    uint64_t repeated_batches;
};

/* In sync mode every slice is at `round` of `epoch`. Otherwise each has an offset of its own. */
struct position {
    uint64_t steps;
    uint64_t examples;
    uint64_t epoch;
    uint64_t round;
    uint64_t slices;
    uint64_t bad_lines;
    uint64_t total_steps;   /* that the job will take, if its schedule needs to know */
    uint64_t earlier_steps; /* of the jobs that this one continues */
    uint64_t earlier_examples;
    uint64_t source_id;   /* of the checkpoint that it continues, or 0 */
    const char *features; /* of the model's input: JSON, interned; or NULL */
    double seconds;       /* of training */
    double loss;          /* of the last step */
    struct totals totals;
    size_t offset_count;
    struct data_offset offsets[SLICES_MAX];
};

static inline struct data_offset position_offset(const struct position *position, size_t slice)
{
    return slice < position->offset_count
               ? position->offsets[slice]
               : (struct data_offset){.epoch = position->epoch, .round = position->round};
}

static inline bool offset_is_before(struct data_offset offset, struct data_offset other)
{
    return offset.epoch < other.epoch ||
           (offset.epoch == other.epoch && offset.round < other.round);
}

static inline void totals_add_traffic(struct totals *sum, const struct totals *added)
{
    sum->pushes += added->pushes;
    sum->bytes_sent += added->bytes_sent;
    sum->bytes_received += added->bytes_received;
}
