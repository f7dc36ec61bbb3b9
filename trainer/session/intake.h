/* Trainer 0's part in settling the model's input. A job that resumes keeps its checkpoint's layout,
 * and one that starts from a saved model with the same columns keeps that one's statistics. */
#pragma once

#include "common/model/init_params.h"
#include "trainer/session/setup.h"

struct intake {
    bool has_data; /* without any, the layout is only the model's usual one */
    struct init_params init_params;
    const char *continued; /* the layout of the checkpoint that the job continues, or NULL */
};

/* Surveys the data and builds a model for it, so that what is wrong shows before the job gathers.
 * Call intake_close() afterwards, also on failure. */
bool intake_survey(struct intake *intake, struct setup *setup, const struct patience *patience,
                   struct error *error);
void intake_close(struct intake *intake);

/* Sets start->position.layout, which the setup adopts, and its total_steps. `resumes` says that
 * `start` is a checkpoint's. */
bool intake_settle(struct intake *intake, struct setup *setup, struct manifest *start, bool resumes,
                   const struct patience *patience, struct error *error);
