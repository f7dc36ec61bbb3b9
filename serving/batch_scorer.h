/* Scores batches with a saved model, in memory that it reuses. One thread at a time may call. */
#pragma once

#include "common/data/dedup.h"
#include "common/model/outputs.h"
#include "serving/weights.h"

struct batch_scorer {
    struct batch batch; /* the caller fills it */
    struct dedup dedup;
    struct row_pulls pulls;
    struct pass pass;
};

/* `model` outlives it. */
void batch_scorer_init(struct batch_scorer *scorer, const struct model *model);
void batch_scorer_close(struct batch_scorer *scorer);

/* Sets values[example * outputs->count + i], for outputs of one value each. */
bool batch_scorer_run(struct batch_scorer *scorer, const struct weights *weights,
                      const struct outputs *outputs, double *values, struct error *error);
