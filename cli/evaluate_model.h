/* One saved model on its way through --test, for sounder evaluate. */
#pragma once

#include "cli/saved_client.h"
#include "trainer/eval/model_metrics.h"
#include "trainer/eval/scoring.h"

/* A zeroed one is closed. It must not move. */
struct evaluated_model {
    struct saved_model saved;
    struct saved_client client;
    struct outputs outputs;
    struct bad_lines bad_lines;
    struct scoring scoring;
    struct scorer *scorer;
    struct unknown_ids unknown;
    struct model_metrics metrics;
    struct quality quality; /* once it is concluded */
};

/* Opens the model, and takes the options on how to read a file. Its feature schema may still
 * change. Call evaluated_model_close() afterwards, also on failure. */
bool evaluated_model_open(struct evaluated_model *model, const char *path, const struct job *job,
                          struct error *error);
void evaluated_model_close(struct evaluated_model *model);

/* Loads the weights and begins to read, once `bad_lines` has been set. The arguments outlive it. */
bool evaluated_model_start(struct evaluated_model *model, const struct data_files *files,
                           size_t threads, const struct deadline *deadline, struct error *error);

/* As scorer_next(), and the batch is added to the metrics. */
bool evaluated_model_next(struct evaluated_model *model, const struct batch **batch,
                          struct error *error);

bool evaluated_model_conclude(struct evaluated_model *model, struct error *error);
