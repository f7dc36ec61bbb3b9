/* Finds, checks and reads the checkpoints in a folder. Nothing here changes it. A published version
 * is read as a checkpoint with only weights. */
#pragma once

#include <limits.h>

#include "common/checkpoint/block_file.h"
#include "common/checkpoint/manifest.h"

#define MANIFEST_FILE "manifest.json"

struct checkpoint {
    char path[PATH_MAX];
    struct manifest manifest;
};

#define CHECKPOINT_PREFIX "checkpoint-"
#define VERSION_PREFIX "version-"

struct path {
    char text[PATH_MAX];
};

struct path path_in(const char *folder, const char *name);

/* FOLDER/checkpoint-NUMBER, for that prefix. */
struct path checkpoint_path(const char *folder, const char *prefix, uint64_t number);

/* The numbers of the folder's checkpoints or versions, ascending. */
bool checkpoint_numbers(const char *folder, const char *prefix, struct keys *numbers,
                        struct error *error);

/* The paths of its checkpoints, or else of its versions; or of the folder alone, if it is itself
 * one. */
bool checkpoint_paths(const char *folder, struct strings *paths, struct error *error);

/* Reads the manifest. */
bool checkpoint_open(struct checkpoint *checkpoint, const char *path, struct error *error);

/* Where a shard of one of its layers is. The name may point into `folder`. */
struct shard_name checkpoint_shard(const struct checkpoint *checkpoint, size_t age, uint32_t index,
                                   char folder[PATH_MAX]);

/* Visits the blocks of every shard of one layer. layer_merge.h reads the whole model. */
bool checkpoint_visit_layer(const struct checkpoint *checkpoint, size_t age,
                            const struct block_visitor *visitor, struct error *error);

/* The same for the changes of a published version with a parent, even if it has a base too. */
bool checkpoint_visit_delta(const struct checkpoint *version, const struct block_visitor *visitor,
                            struct error *error);

/* Checks every byte that reading the model needs. */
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
