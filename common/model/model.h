/* A model: the parameters that it declares, and how it turns a batch into logits and back into
 * gradients. It is read-only once built, so threads share it; each has a struct pass of its own. */
#pragma once

#include <math.h>

#include "common/data/features/feature_schema.h"
#include "common/model/backend/backend.h"
#include "common/settings/model.h"
#include "common/settings/optimizer.h"
#include "common/store/gradient.h"

/* How a dimension follows from the data's columns. A job that changes those must know. */
enum axis {
    AXIS_FIXED,
    AXIS_NUMBERS,
    AXIS_EMBEDDED, /* --dim values for each slot, and then the numeric features */
    AXIS_PAIRS,    /* --dim values, and then one for each pair of the slots and one more vector */
};

/* A matrix with `width` values for each example. A pass keeps its values and their deltas. */
struct activation {
    size_t offset;
    size_t width;
    enum axis axis;
};

struct model {
    const struct model_kind *kind;
    const struct model_settings *settings;
    const struct optimizer_settings *optimizer;
    const struct feature_schema *features;
    struct schema schema;
    size_t table_groups[TABLES_MAX];       /* the group of ids that each table is read by */
    enum axis tensor_axes[TENSORS_MAX][2]; /* of each one's rows and columns */
    size_t activation_width;               /* of all of them together */
    struct activation logits;
    void *layers;         /* the kind's own struct */
    struct error failure; /* of a layer's declaration */
};

struct pass;

struct model_kind {
    const char *name;
    unsigned parts; /* tells apart the kinds that share their functions */

    size_t layers_bytes;
    void (*declare)(struct model *model, void *layers);
    /* Adds to the logits, which start at zero. */
    void (*forward)(struct pass *pass, const void *layers);
    /* Given the logits' deltas, sets the dense gradients and adds to the embeddings'. */
    void (*backward)(struct pass *pass, const void *layers);
};

/* The rest of a kind, from its file's struct and three functions. List a new kind in model.c. */
#define MODEL_LAYERS(type)                                                       \
    .layers_bytes = sizeof(struct type), .declare = declare, .forward = forward, \
    .backward = backward

extern const struct model_kind MODEL_LR;
extern const struct model_kind MODEL_DNN;
extern const struct model_kind MODEL_DEEPFM;
extern const struct model_kind MODEL_FM;
extern const struct model_kind MODEL_WIDE_DEEP;
extern const struct model_kind MODEL_DCN;
extern const struct model_kind MODEL_DLRM;
extern const struct model_kind MODEL_CTR;

/* Builds the model for a feature schema. The arguments outlive it. Call model_close() afterwards,
 * also on failure. */
bool model_init(struct model *model, const struct model_settings *settings,
                const struct optimizer_settings *optimizer, const struct feature_schema *features,
                struct error *error);
/* The job's rules of training, with no layers, for a program that declares its own parameters. */
void model_init_empty(struct model *model, const struct model_settings *settings,
                      const struct optimizer_settings *optimizer);
void model_close(struct model *model);

/* Tells the schedule of the steps before this job, and of those in it if it needs to know. */
void model_place_schedule(struct model *model, uint64_t first_step, uint64_t steps);

/* What a prediction adds to its logit, to undo the sampling of negatives. */
static inline double model_logit_offset(const struct model *model)
{
    return log(model->features->negative_share);
}

/* For layers, while they are declared. */
static inline struct activation model_add_activation(struct model *model, size_t width)
{
    model->activation_width += width;
    return (struct activation){.offset = model->activation_width - width, .width = width};
}
