/* The means, deviations and bucket edges that a feature schema's transforms need. */
#pragma once

#include "common/data/features/feature_schema.h"
#include "common/data/io/files.h"

/* Reads up to a million examples, in equal parts from the starts of the files; of a pipe, only the
 * head that inference saw. `buckets` is for columns; a model file's inputs have their own. */
bool statistics_gather(struct feature_schema *features, const struct data_files *files,
                       size_t buckets, const struct deadline *deadline, struct error *error);
