/* Scores examples with the model as it is. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/eval/model_metrics.h"
#include "trainer/session/setup.h"

/* Adds a share of --dev or --test to the metrics. */
bool evaluate_share(const struct setup *setup, const struct data_files *files, struct shard share,
                    struct client *client, const struct deadline *deadline,
                    struct model_metrics *metrics, struct error *error);

/* The quality, once the metrics have every share of those files. */
bool evaluate_conclude(const struct setup *setup, const struct data_files *files,
                       struct model_metrics *metrics, struct quality *quality, struct error *error);
