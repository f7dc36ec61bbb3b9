/* A list as Python, NumPy, JSON or Spark prints one in a cell of text:
 *
 *     [1, 2]   ['a', "b"]   [1 2]   [np.int64(1)]   array([1, 2])   [a, b]
 *
 * A category may have brackets of its own, as in "[a]^[b]". So where the job gives a separator that
 * such lists do not use, only numbers and quoted strings make one. */
#pragma once

#include "common/data/formats/cell.h"

/* Sets *is_literal, and the items if it is one. */
bool list_literal_split(struct cell cell, const char *separator, struct cells *items,
                        bool *is_literal, struct error *error);
