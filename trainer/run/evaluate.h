/* Scores examples with the model as it is. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/run/metrics.h"
#include "trainer/run/setup.h"

struct scoring {
    const struct model *model;
    const struct data_files *files;
    enum purpose purpose;
    struct bad_lines *bad_lines;
    /* Is given every batch, in order. If all its lines were bad, there are no logits. */
    bool (*take)(void *context, const float *logits, const struct batch *batch,
                 struct error *error);
    void *context;
};

bool score_files(const struct scoring *scoring, struct client *client,
                 const struct patience *patience, struct error *error);

/* The quality over the whole of --test. */
bool evaluate(const struct setup *setup, struct client *client, const struct patience *patience,
              struct quality *quality, uint64_t *skipped, struct error *error);
