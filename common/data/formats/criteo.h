/* Criteo's click logs: a table of a label, the numeric features I1 to I13 and the categories C1 to
 * C26. */
#pragma once

#include "common/data/features/feature_schema.h"

/* Whether the head is of such a table, with a header or without. */
bool criteo_resembles(struct span head, const struct feature_schema *hints);

/* If the schema has all of Criteo's features, I1 to I13 become numbers. */
bool criteo_take_roles(struct feature_schema *features, struct error *error);

/* Adds a line that is exactly as Criteo wrote it to the batch; this is where the time goes. Any
 * other line is left to the parser of tables, which gives the same values and names what is wrong.
 */
bool criteo_read_plain(struct span line, struct batch *batch);
