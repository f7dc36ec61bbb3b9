/* The training loop of the async, half-async and geo modes. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/run/fate.h"
#include "trainer/run/progress.h"
#include "trainer/run/setup.h"

/* Trains until this trainer's data or steps run out, and every gradient has been applied. A thread
 * that fails ends the job through `fate`, which is what stops the others. */
bool async_train(const struct setup *setup, struct client *client, struct fate *fate,
                 struct progress *progress, struct error *error);
