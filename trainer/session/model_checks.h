/* Holds a job's options against its model file, before there is any data. */
#pragma once

#include "common/model/model.h"
#include "common/options/options.h"

/* Refuses the options that the model's heads cannot honour. */
bool model_checks_run(const struct model *model, const struct job *job, struct error *error);

/* Warns of each head that is computed from its own label's column. */
void model_checks_warn_of_labels(const struct model *model, const struct inputs *inputs);

/* Warns of that, and of what no head reads. */
void model_checks_warn(const struct model *model, const struct inputs *inputs);
