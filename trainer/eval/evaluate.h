/* Scores examples with the model as it is. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/eval/metrics.h"
#include "trainer/session/setup.h"

struct scoring {
    const struct model *model;
    const struct data_files *files;
    enum purpose purpose;
    struct bad_lines *bad_lines;
    /* Is given every batch, in order. If all its lines were bad, there are no logits. */
    bool (*take)(void *context, const float *logits, const struct batch *batch,
                 struct error *error);
    void *context;
    struct shard share; /* of the batches; zeroed for all */
};

bool score_files(const struct scoring *scoring, struct client *client,
                 const struct deadline *deadline, struct error *error);

/* Adds a share of --dev or --test to the metrics. */
bool evaluate_share(const struct setup *setup, const struct data_files *files, struct shard share,
                    struct client *client, const struct deadline *deadline, struct metrics *metrics,
                    struct error *error);

/* The quality, once the metrics have every share of those files. */
bool evaluate_conclude(const struct setup *setup, const struct data_files *files,
                       struct metrics *metrics, struct quality *quality, struct error *error);
