/* A model that has been saved: a checkpoint, a published version, or an exported file. */
#pragma once

#include "common/checkpoint/checkpoint.h"
#include "common/checkpoint/export_facts.h"
#include "common/checkpoint/safetensors.h"
#include "common/model/model.h"
#include "common/options/options.h"

struct saved_model {
    const char *path;
    bool is_checkpoint; /* or a published version */
    bool is_pinned;     /* against pruning, by this descriptor: */
    int pin;
    struct checkpoint checkpoint;
    struct safetensors file;   /* of an export */
    struct export_facts facts; /* of either; a checkpoint's decay is in its shards instead */
    const char *own_model; /* as own_model.h describes it, or NULL; such a one has no `features` */
    struct options options;
    struct feature_schema features;
    struct model model;
    struct schema schema; /* of the rows as they were saved */
};

/* A folder of checkpoints stands for its newest whole one or, with --early-stop, its best. No
 * weights are read yet. Call saved_model_close() afterwards, also on failure. */
bool saved_model_open(struct saved_model *saved, const char *path, struct error *error);
void saved_model_close(struct saved_model *saved);

/* Once its weights have been read: lets the job that published it prune it. */
void saved_model_unpin(const struct saved_model *saved);

bool saved_model_check_runnable(const struct saved_model *saved, struct error *error);
