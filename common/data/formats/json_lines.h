/* JSON Lines: an object on each line, whose keys name the columns. Any thread may call. */
#pragma once

#include "common/data/formats/dialect.h"

/* `hints` say how the job reads a table. */
bool json_lines_resemble(struct span head, const struct feature_schema *hints);

/* Appends a packed row as such a line, without its end. */
bool json_lines_append_row(struct span row, const struct feature_schema *features,
                           struct chars *text, struct error *error);
