/* Trainer 0's part once training is over: the last save, the best model, the test and the outputs.
 */
#pragma once

#include "trainer/eval/validator.h"

struct finale {
    const struct options *options;
    const struct setup *setup;
    struct fate *fate;
    struct client *client;
    struct saver *saver;
    struct validator *validator;
    struct progress *progress;
    const struct position *end; /* if the job saves or evaluates */
};

bool finale_perform(const struct finale *finale, struct error *error);
