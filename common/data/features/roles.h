/* Gives the columns that inference has found the roles that the job's options ask for. */
#pragma once

#include "common/data/features/feature_schema.h"

/* Without `needs_label`, a schema may end up with none, and a model file's label that has no
 * column is marked as unused. */
bool roles_assign(struct feature_schema *features, const struct column_settings *settings,
                  bool needs_label, struct error *error);

/* Call it again when the width of a numeric column has changed. */
bool roles_settle_widths(struct feature_schema *features, struct error *error);
