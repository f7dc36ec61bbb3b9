/* --change-columns: from the columns that a saved model has to those of a job that continues it. */
#pragma once

#include "common/model/model.h"
#include "proto/sounder.pb-c.h"

/* Gives the new schema's columns what the saved one knows of them, marks the rest as added, and
 * logs the change. A column whose role or transform differs is dropped and added. */
bool column_change_merge(struct feature_schema *features, const struct feature_schema *saved,
                         const struct model *model, struct error *error);

struct places ARRAY_OF(int32_t);

/* The reshapes for a checkpoint request. They point into the struct. */
struct reshapes {
    struct places places[AXIS_PAIRS + 1];
    struct indexes zeros[AXIS_PAIRS + 1];
    Sounder__Reshape *messages; /* one for each tensor */
    Sounder__Reshape **list;
};

/* `model` has the merged features, and *reshapes starts zeroed. New embeddings start at zero, and
 * so do the weights of new numbers. Call reshapes_close() afterwards, also on failure. */
bool reshapes_init(struct reshapes *reshapes, const struct model *model,
                   const struct feature_schema *saved, struct error *error);
void reshapes_close(struct reshapes *reshapes);
