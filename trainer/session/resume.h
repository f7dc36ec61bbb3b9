/* The chief's part in starting from a checkpoint. */
#pragma once

#include "common/checkpoint/manifest.h"
#include "trainer/client/client.h"
#include "trainer/session/setup.h"

/* Takes the checkpoint folder for this job, and finds its newest whole checkpoint. Fails if that
 * contradicts the job. `client` needs no tables. */
bool resume_find(const struct setup *setup, struct client *client, struct manifest *manifest,
                 bool *found, struct error *error);

/* Has every pserver load its shard. */
bool resume_restore(const struct manifest *manifest, struct client *client, struct error *error);
