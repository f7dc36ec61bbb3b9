/* A feature schema as JSON text, which is how checkpoints, exports and the other trainers get it.
 */
#pragma once

#include "common/data/features/feature_schema.h"

/* The text is interned. */
const char *feature_schema_format(const struct feature_schema *features, struct error *error);

/* Fills in a zeroed schema and finishes it. Call feature_schema_close() afterwards, also on
 * failure. */
bool feature_schema_parse(struct feature_schema *features, const char *text, struct error *error);

/* Fails, naming the first difference other than in their statistics. */
bool feature_schema_match(const struct feature_schema *saved, const struct feature_schema *fresh,
                          struct error *error);

/* "number (log)" */
struct role_text {
    char text[48];
};
struct role_text column_describe(const struct column *column);

/* Whether a reader of file format 1 would refuse or misread the description. */
bool feature_schema_needs_format_2(const struct feature_schema *features);
