/* The chief's part in starting from a checkpoint. */
#pragma once

#include "common/checkpoint/manifest.h"
#include "trainer/session/job_files.h"

/* Takes the checkpoint folder for this job, and finds its newest whole checkpoint. `client` needs
 * no tables. */
bool resume_find(struct client *client, struct manifest *manifest, bool *found,
                 struct error *error);

/* Once the trainer has that checkpoint's files: fails if the checkpoint contradicts the job. */
bool resume_check(const struct setup *setup, struct manifest *manifest,
                  const struct job_files *files, struct error *error);

/* Has every pserver load its shard. */
bool resume_restore(const struct manifest *manifest, bool incremental, struct client *client,
                    struct error *error);
