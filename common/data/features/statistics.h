/* The means, deviations and bucket edges that a layout's transforms need. */
#pragma once

#include "common/data/features/layout.h"
#include "common/data/io/files.h"

/* Reads up to a million examples, in equal parts from the starts of the files; of a pipe, only the
 * head that was surveyed. */
bool statistics_gather(struct layout *layout, const struct data_files *files, size_t buckets,
                       const struct patience *patience, struct error *error);
