/* A model's signature: the tensors that it takes and gives. Any thread may call. */
#pragma once

#include "serving/server/inference.h"

/* What a model makes of a column. With a model file, several features may read one. */
struct column_use {
    bool is_read;
    bool as_numbers; /* or as times */
    bool as_text;    /* ids, or times */
    bool as_one;     /* value for each example */
    uint32_t width;  /* of a vector; or 0 */
};

struct column_uses ARRAY_OF(struct column_use);

/* One for each of the schema's columns. */
bool signature_find_uses(const struct feature_schema *features, struct column_uses *uses,
                         struct error *error);

const char *signature_output_name(const struct served_model *model, size_t head);
