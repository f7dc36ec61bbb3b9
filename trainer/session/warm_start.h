/* The chief's part in --continue-from. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/session/setup.h"

/* Finds the checkpoint to continue, checks that the job can, and notes in *start what came before.
 * A job that `resumes` is only checked to have started from there. `client` needs no tables. */
bool warm_start_find(const struct setup *setup, struct client *client, bool resumes,
                     struct position *start, struct manifest *source, const char **features,
                     struct error *error);

/* Has every pserver load its shard. `features` are that checkpoint's. */
bool warm_start_load(const struct setup *setup, struct client *client, const struct position *start,
                     const char *features, struct error *error);
