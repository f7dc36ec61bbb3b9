/* From the model file that a saved job had to this job's. `saved` is the saved feature schema, with
 * the same inputs unless it says otherwise. */
#pragma once

#include "common/model/model.h"

/* For a job that resumes: fails unless the two files say the same. */
bool model_change_check_none(const struct feature_schema *saved, const struct model *model,
                             struct error *error);

/* For one that continues: fails, naming it, if a table or a tensor differs. */
bool model_change_check_parameters(const struct feature_schema *saved, const struct model *model,
                                   struct error *error);

/* For other inputs: those that have stayed keep their statistics, which the weights rest on. */
bool model_change_keep_statistics(struct inputs *inputs, const struct inputs *saved,
                                  struct error *error);
