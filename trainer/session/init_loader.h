/* Sends starting weights to the parameters, a piece at a time. */
#pragma once

#include "common/saved/init_params.h"
#include "trainer/client/client.h"

/* The parameters are untouched. It logs what the source lacks, and what is left out of it. */
bool init_params_load(const struct init_params *params, const struct schema *schema,
                      struct client *client, struct error *error);

/* Sends all the dense weights, from memory. */
bool initial_dense_load(const float *values, const struct schema *schema, struct client *client,
                        struct error *error);

/* Loads each table that starts `from` a file of vectors, unless `params` have given it. Those are
 * zeroed, or have been loaded. */
bool table_sources_load(const struct model *model, const struct init_params *params,
                        struct client *client, const struct deadline *deadline,
                        struct error *error);
