/* A model: the parameters that it declares, the graph that turns a batch into outputs and
 * gradients, and the heads that say what the outputs mean. It is read-only once built, so threads
 * share it; each has a struct pass of its own. */
#pragma once

#include <limits.h>
#include <math.h>

#include "common/data/features/feature_schema.h"
#include "common/model/graph/graph.h"
#include "common/settings/model.h"
#include "common/settings/optimizer.h"
#include "common/store/gradient.h"

enum head_type {
    HEAD_BINARY,
    HEAD_REGRESSION,
    HEAD_RETRIEVAL,
};

/* Its values are results: pass_result() gives them. */
struct head {
    char name[NAME_BYTES];
    enum head_type type;
    /* [examples, 1]: a logit, a prediction after the label's transform, or a query's score for its
     * own item */
    struct value result;
    size_t label; /* a column of the batch's labels */

    /* Of a retrieval head. A score is the dot product of a query and an item. */
    struct value queries;
    struct value items;
    size_t id_input;    /* the feature that tells items apart */
    size_t frequencies; /* the table that counts them */
};

struct heads ARRAY_OF(struct head);

/* A feature or a layer of a model file. */
struct named_value {
    char name[NAME_BYTES];
    const char *type;
    struct value value;
    size_t dense_count; /* of its own weights */
};

struct named_values ARRAY_OF(struct named_value);

struct model {
    const struct model_settings *settings;
    const struct optimizer_settings *optimizer;
    const struct feature_schema *features;
    struct schema schema;
    struct graph graph;
    struct heads heads; /* a built-in model has one, which is binary */

    /* Of a model file. */
    struct named_values layers;   /* its features come first, in the order of the inputs */
    struct strings table_sources; /* the file that each of its tables starts from, or "" */
    uint64_t fingerprint;         /* of what it says, whatever its comments and layout */
};

/* Builds the model for a feature schema, which holds the text of a model file if there is one. The
 * arguments outlive it. Call model_close() afterwards, also on failure, here and below. */
bool model_init(struct model *model, const struct model_settings *settings,
                const struct optimizer_settings *optimizer, const struct feature_schema *features,
                struct error *error);

/* The same for a model that is known to be a built-in one. */
bool model_init_built_in(struct model *model, const struct model_settings *settings,
                         const struct optimizer_settings *optimizer,
                         const struct feature_schema *features, struct error *error);

/* Reads and checks the settings' model file before there is any data, and fills in the zeroed
 * inputs that it needs. The model has no `features`, so it can be looked at but not run. */
bool model_init_from_file(struct model *model, const struct model_settings *settings,
                          const struct optimizer_settings *optimizer, struct inputs *inputs,
                          struct error *error);

/* The same for a file's text, which outlives the inputs. */
bool model_init_from_text(struct model *model, const struct model_settings *settings,
                          const struct optimizer_settings *optimizer, const char *text,
                          struct inputs *inputs, struct error *error);

/* The job's rules of training, with no layers, for a program that declares its own parameters. */
void model_init_empty(struct model *model, const struct model_settings *settings,
                      const struct optimizer_settings *optimizer);
void model_close(struct model *model);

/* The file that one of `table_sources` names. A relative path starts at the model file's folder. */
struct source_path {
    char text[2 * PATH_MAX];
};
struct source_path model_source_path(const struct model *model, size_t table);

/* The head that the job's AUC is of, or NULL. */
const struct head *model_first_binary_head(const struct model *model);

/* The head that a job's figures are of, unless they name another. */
static inline const struct head *model_main_head(const struct model *model)
{
    const struct head *binary = model_first_binary_head(model);
    return binary ? binary : &model->heads.items[0];
}

/* Whether some result depends on the value. */
static inline bool model_needs(const struct model *model, struct value value)
{
    return model->graph.buffers.items[value.buffer].needed;
}

/* Tells the schedule of the steps before this job, and of those in it if it needs to know. */
void model_place_schedule(struct model *model, uint64_t first_step, uint64_t steps);

/* What a prediction adds to its logit, to undo the sampling of negatives. */
static inline double model_logit_offset(const struct model *model)
{
    return log(model->features->negative_share);
}
