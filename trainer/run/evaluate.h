/* Scores the model on the whole of --test. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/run/metrics.h"
#include "trainer/run/setup.h"

/* `round` is the one that training has reached. */
bool evaluate(const struct setup *setup, struct client *client, const struct patience *patience,
              uint64_t round, struct quality *quality, struct error *error);
