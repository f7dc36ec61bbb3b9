/* What a model gives when it predicts: its heads, or any of a model file's features and layers. */
#pragma once

#include "common/model/backend/logistic.h"
#include "common/model/pass.h"

struct output {
    struct value value; /* a result, with a row for each example */
    bool is_logit;      /* of a binary head, which stands for its probability */
};

struct outputs ARRAY_OF(struct output);

/* Appends the outputs of those names, or with none every head. A head hides a feature or a layer of
 * its name. From then on the model computes only these, and cannot be trained. `inputs` are those
 * of its feature schema; the ones that it no longer needs become unused. */
bool outputs_choose(struct outputs *outputs, struct model *model, struct inputs *inputs,
                    const struct strings *names, struct error *error);

/* Sets `values` to the outputs of the pass's batch, one [examples, width] after another. */
bool outputs_collect(const struct outputs *outputs, const struct pass *pass, struct floats *values,
                     struct error *error);

/* What a user is given for one of its values. */
static inline double output_present(const struct output *output, float value)
{
    return output->is_logit ? logistic(value, 0).probability : value;
}
