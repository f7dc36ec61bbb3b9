/* Infers a feature schema from the column options and the first lines of the data. Each function
 * fills in a schema that is zeroed but for any `inputs` and `reading`, and that needs
 * feature_schema_close() afterwards, also on failure. */
#pragma once

#include "common/data/formats/format.h"
#include "common/data/io/files.h"

/* Looks at the first file that is not empty, and sets *file to it. If there is none, that is past
 * the last, and the schema is the model's usual one. It warns of what looks wrong. For prediction
 * there need be no label. */
bool infer_schema(struct feature_schema *features, const struct column_settings *settings,
                  const struct data_files *files, enum purpose purpose,
                  const struct deadline *deadline, size_t *file, struct error *error);

/* The same for text. */
bool infer_schema_from_text(struct feature_schema *features, const struct column_settings *settings,
                            struct span head, bool needs_label, struct error *error);

/* The model's usual schema: Criteo's, that of the ctr format, or a table of the inputs' columns. */
bool infer_default_schema(struct feature_schema *features, const struct column_settings *settings,
                          struct error *error);

/* How much of a file it sees. */
enum {
    INFERENCE_BYTES = 4 << 20
};
