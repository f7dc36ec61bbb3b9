/* Matches the names that a file gives its columns with those of a feature schema. */
#pragma once

#include "common/data/formats/dialect.h"

/* Such a column holds the rows' numbers, and is never read. */
bool column_name_is_blank(struct span name);

bool column_names_add(const struct strings *names, struct feature_schema *features,
                      struct error *error);

/* Fills in dialect->cells from names in their order, and a table's folder_cells, and checks that no
 * column is lacking. With `unlabelled`, the labels' names are passed over. */
bool column_names_map(const struct strings *names, bool unlabelled, struct dialect *dialect,
                      struct error *error);
