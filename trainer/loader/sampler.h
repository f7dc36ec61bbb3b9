/* Deals each slice's shuffled examples into batches. The result depends on the plan alone, not on
 * which slices this trainer has. One thread at a time may call, except where it says otherwise. */
#pragma once

#include "trainer/loader/data_plan.h"

/* A batch of unparsed examples. It usually borrows them from a shuffle window. A zeroed one is
 * empty; its owner closes `copies`. */
struct record_batch {
    size_t count;
    const struct records *from;
    const uint32_t *order; /* their places in `from`, or NULL for its first */
    struct records copies;
    struct slice_stream *lender;
};

static inline const struct record *record_batch_at(const struct record_batch *batch, size_t i)
{
    return &batch->from->list.items[batch->order ? batch->order[i] : i];
}

/* The i-th example's text. For a caller that goes through them in order, it fetches later ones into
 * the cache. */
struct span record_batch_text(const struct record_batch *batch, size_t i);

struct sampler;

/* What the plan points at, and `deadline`, outlive the sampler. */
struct sampler *sampler_create(const struct data_plan *plan, const struct deadline *deadline,
                               struct error *error);
void sampler_destroy(struct sampler *sampler);

/* Before the first batch: starts up to so many threads, which read and decompress ahead. */
bool sampler_read_ahead(struct sampler *sampler, size_t threads, struct error *error);

/* Whether there is no next batch. */
bool sampler_is_done(const struct sampler *sampler);

/* Gives the next batch of unparsed records, which may be empty. A round is one batch for each own
 * slice, in order; an epoch ends with the first round in which none of them has more examples. */
bool sampler_next(struct sampler *sampler, struct record_batch *batch, struct batch_place *place,
                  struct error *error);
/* Any thread may call this, and must once it is done with a batch: sampler_next() may wait for it.
 */
void sampler_give_back(struct sampler *sampler, struct record_batch *batch);

/* Reads the plan's first epoch without parsing it, up to `most` rounds. Counts the rounds and the
 * batches that have examples. */
struct batch_counts {
    uint64_t rounds;
    uint64_t batches;
};
bool sampler_count(struct data_plan plan, uint64_t most, const struct deadline *deadline,
                   struct batch_counts *counts, struct error *error);
