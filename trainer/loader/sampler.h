/* Shards and shuffles the examples: which slice gets which, in what order, and how many a
 * round. The result depends on the plan alone, not on which slices this trainer has. One thread at
 * a time may call. */
#pragma once

#include "common/checkpoint/position.h"
#include "common/data/bad_lines.h"
#include "common/data/formats/scanner.h"
#include "common/settings/data.h"
#include "common/store/shard.h"

enum {
    CHUNK_RECORDS = 128
};

struct data_plan {
    const struct data_files *files;
    const struct feature_schema *features;
    enum purpose purpose;
    struct bad_lines *bad_lines; /* NULL allows none */
    enum split split;
    uint32_t slices;
    struct range own;    /* the slices of this trainer; not empty */
    uint64_t batch_size; /* of a round, over all slices */
    uint64_t epochs;
    const struct position *start; /* NULL for the beginning; read only by sampler_create() */
    uint64_t shuffle_window;      /* over all slices; 0 keeps the order */
    uint64_t seed;
    double dropped_share; /* of the negatives */
    /* Every `count`-th round is this reader's, and the others' are empty. Zeroed for all. */
    struct shard share;
    /* For a reader that keeps no step with others, the most batches with examples to make; it has
     * no use for empty ones. */
    uint64_t own_batches; /* 0 in sync mode */
};

struct sampler;

/* What the plan points at, and `deadline`, outlive the sampler. */
struct sampler *sampler_create(const struct data_plan *plan, const struct deadline *deadline,
                               struct error *error);
void sampler_destroy(struct sampler *sampler);

/* Whether there is no next batch. */
bool sampler_is_done(const struct sampler *sampler);

/* Gives the next batch of unparsed records, which may be empty. A round is one batch for each own
 * slice, in order; an epoch ends with the first round in which none of them has more examples. */
bool sampler_next(struct sampler *sampler, struct records *records, struct batch_place *place,
                  struct error *error);

/* Reads the plan's first epoch without parsing it, up to `most` rounds. Counts the rounds and the
 * batches that have examples. */
struct batch_counts {
    uint64_t rounds;
    uint64_t batches;
};
bool sampler_count(struct data_plan plan, uint64_t most, const struct deadline *deadline,
                   struct batch_counts *counts, struct error *error);
