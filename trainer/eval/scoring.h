/* Scores the examples of some files with the model as it is. */
#pragma once

#include "common/data/bad_lines.h"
#include "common/data/formats/scanner.h"
#include "common/model/outputs.h"
#include "trainer/client/client.h"

struct scoring {
    const struct model *model;
    const struct outputs *outputs;
    const struct data_files *files;
    enum purpose purpose;
    struct bad_lines *bad_lines;
    /* Is given every batch, in order, and its outputs as outputs_collect() lays them out. If all
     * its lines were bad, there are none. */
    bool (*take)(void *context, const float *values, const struct batch *batch,
                 struct error *error);
    void *context;
    struct shard share; /* of the batches; zeroed for all */
    /* With none, the caller pulls and computes while a thread parses. Otherwise each of so many
     * threads does all three, for a batch at a time, and they share the client. */
    size_t threads;
};

bool score_files(const struct scoring *scoring, struct client *client,
                 const struct deadline *deadline, struct error *error);

/* The same in steps, for a caller that takes the batches itself and so needs no `take`. The
 * arguments outlive it. */
struct scorer *scorer_create(const struct scoring *scoring, struct client *client,
                             struct error *error);
void scorer_destroy(struct scorer *scorer);

/* Begins to read the files. */
bool scorer_start(struct scorer *scorer, const struct deadline *deadline, struct error *error);

/* Lends the next batch, with its outputs in `logits`, until the next call. NULL after the last. */
bool scorer_next(struct scorer *scorer, const struct batch **batch, struct error *error);

/* Sets the `logits` of the caller's own batch, while no file is being read. Each of the scoring's
 * threads may call with its own number. */
bool scorer_score(struct scorer *scorer, size_t thread, struct batch *batch, struct error *error);
