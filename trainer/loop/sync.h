/* The training loop of sync mode. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/eval/validator.h"
#include "trainer/session/saver.h"

/* Trains this trainer's slices until the job's data or steps run out.  */
bool sync_train(const struct setup *setup, struct client *client, const struct deadline *deadline,
                struct saver *saver, struct validator *validator, struct training_log *log,
                struct error *error);
