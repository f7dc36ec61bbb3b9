/* Hive and Spark keep a partition's columns only in the names of its folders, as in
 * "day=2026-12-01/region=eu/part-0". A column of the file itself comes before a folder's. */
#pragma once

#include "common/data/formats/dialect.h"

/* Adds the path's columns that the schema lacks, as ignored ones. With `uses_found`, those after
 * the path's first `written_bytes` are categories. */
bool folder_columns_discover(const char *path, size_t written_bytes, bool uses_found,
                             struct feature_schema *features, struct error *error);

/* Fills in dialect->folder_cells. `there` says which of the schema's columns the file has, and
 * gains these. */
bool folder_columns_learn(struct dialect *dialect, bool *there, struct error *error);

bool folder_columns_read(const struct dialect *dialect, struct example *example,
                         struct error *error);
