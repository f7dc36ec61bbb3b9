/* --keep: the cells of an example that are printed beside its score. */
#pragma once

#include "common/data/formats/dialect.h"

/* Appends them as they were written, each with a tab after it, and then a newline. A tab, a line
 * break or a backslash within one is escaped. A bad line gives those that can be found. */
bool kept_cells_append(struct span line, const struct dialect *dialect, struct example *scratch,
                       struct chars *text, struct error *error);
