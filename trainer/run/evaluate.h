/* Scores the model on the whole of --test. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/run/metrics.h"
#include "trainer/run/setup.h"

bool evaluate(const struct setup *setup, struct client *client, const struct patience *patience,
              struct quality *quality, struct error *error);
