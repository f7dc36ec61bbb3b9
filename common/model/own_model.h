/* A model that a program has declared through libsounder. Its checkpoints and exports list its
 * tables and tensors where the others describe their columns. */
#pragma once

#include "common/store/schema.h"

/* The text is interned. */
const char *own_model_format(const struct schema *schema, struct error *error);
/* Whether the text, which may be NULL, is of such a model. */
bool own_model_is_described(const char *text);
/* Adds the tables and tensors to a schema that has none. */
bool own_model_parse(struct schema *schema, const char *text, struct error *error);
