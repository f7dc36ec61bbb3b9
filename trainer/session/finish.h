/* Trainer 0's part once training is over: the last save, the best model, the test and the outputs.
 */
#pragma once

#include "trainer/eval/validator.h"

struct finish {
    const struct options *options;
    const struct setup *setup;
    struct job_control *control;
    struct client *client;
    struct saver *saver;
    struct validator *validator;
    struct training_log *log;
    const struct position *end; /* if the job saves or evaluates */
};

bool finish_job(const struct finish *finish, struct error *error);
