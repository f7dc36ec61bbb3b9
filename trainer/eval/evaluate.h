/* Scores examples with the model as it is. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/eval/model_metrics.h"
#include "trainer/session/setup.h"

/* Adds a share of --dev or --test to the metrics. */
bool evaluate_share(const struct setup *setup, const struct data_files *files, struct shard share,
                    struct client *client, const struct deadline *deadline,
                    struct model_metrics *metrics, struct error *error);

/* The quality, once the metrics have every share of the files that `option` names. */
bool evaluate_conclude(const struct bad_limit *limit, const char *option,
                       struct model_metrics *metrics, struct quality *quality, struct error *error);

/* Refuses a gate, or --group-by, for a model that has no binary head. */
bool evaluate_check_options(const struct evaluation_settings *settings, const struct model *model,
                            struct error *error);

/* --min-auc and the like. A figure that is undefined passes no gate. */
bool evaluate_pass_gates(const struct evaluation_settings *gates, const struct figures *test,
                         struct error *error);
