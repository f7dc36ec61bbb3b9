/* Finds, checks and reads the checkpoints in a folder. Nothing here changes it. */
#pragma once

#include <limits.h>

#include "common/checkpoint/manifest.h"
#include "common/checkpoint/shard_file.h"

#define MANIFEST_FILE "manifest.json"

struct checkpoint {
    char path[PATH_MAX];
    struct manifest manifest;
};

/* FOLDER/checkpoint-NUMBER */
void checkpoint_path(char path[PATH_MAX], const char *folder, uint64_t number);

/* The numbers of the folder's checkpoints, ascending. */
bool checkpoint_numbers(const char *folder, struct keys *numbers, struct error *error);

/* The paths of those checkpoints; or of the folder alone, if it is itself one. */
bool checkpoint_paths(const char *folder, struct strings *paths, struct error *error);

/* Reads the manifest. */
bool checkpoint_open(struct checkpoint *checkpoint, const char *path, struct error *error);

/* Visits the blocks of every shard. */
bool checkpoint_read(const struct checkpoint *checkpoint, const struct block_visitor *visitor,
                     struct error *error);

/* Checks every byte. */
bool checkpoint_verify(const struct checkpoint *checkpoint, struct error *error);

/* Opens the newest checkpoint that is whole, and warns of each damaged one that it passes over.
 * Clears *found if there are no checkpoints at all, and fails if none of them is whole. */
bool checkpoint_open_newest(struct checkpoint *checkpoint, const char *folder, bool *found,
                            struct error *error);

/* Opens the one whose manifest has that id. */
bool checkpoint_open_by_id(struct checkpoint *checkpoint, const char *folder, uint64_t id,
                           struct error *error);

/* Whether the newest in the job's folder is the final one of a job with the same options. */
bool checkpoint_ends_job(const char *folder, const struct config_signature *signature);

/* Opens the model that a folder stands for: its newest whole checkpoint or, after --early-stop, its
 * best. */
bool checkpoint_open_model(struct checkpoint *checkpoint, const char *path, struct error *error);
