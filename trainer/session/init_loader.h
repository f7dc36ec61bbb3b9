/* Sends starting weights to the parameters, a piece at a time. */
#pragma once

#include "common/saved/init_params.h"
#include "trainer/client/client.h"

/* The parameters are untouched. It logs what the source lacks. */
bool init_params_load(const struct init_params *params, const struct schema *schema,
                      struct client *client, struct error *error);
