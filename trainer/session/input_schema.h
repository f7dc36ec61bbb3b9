/* The chief's part in choosing the model's features. A job that resumes keeps its checkpoint's, and
 * one that starts from a saved model with the same columns keeps that one's statistics. */
#pragma once

#include "common/saved/init_params.h"
#include "trainer/session/setup.h"

struct input_schema {
    enum reading_rules reading; /* to infer by; 0 for the newest */
    bool inferred;
    uint64_t inferred_from; /* the files' fingerprint, since the job's list may have others */
    bool has_data;          /* without any, the features are only the model's usual ones */
    struct init_params init_params;
    const char *continued; /* the features of the checkpoint that the job continues, or NULL */
};

/* Infers the columns of the data and builds a model for it, so that what is wrong shows before the
 * job assembles. Call input_schema_close() afterwards, also on failure. */
bool input_schema_infer(struct input_schema *input, struct setup *setup,
                        const struct deadline *deadline, struct error *error);
void input_schema_close(struct input_schema *input);

/* Sets start->position.features, which the setup adopts, and its total_steps. `resumes` says that
 * `start` is a checkpoint's. */
bool input_schema_choose(struct input_schema *input, struct setup *setup, struct manifest *start,
                         bool resumes, const struct deadline *deadline, struct error *error);
