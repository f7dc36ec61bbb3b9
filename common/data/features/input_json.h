/* A model file's inputs as JSON, within a saved feature schema. */
#pragma once

#include "common/base/json.h"
#include "common/data/features/input.h"

/* NULL if some text is not UTF-8, or the model file is too long. */
json_t *inputs_to_json(const struct inputs *inputs);

/* Fills in zeroed inputs, which input_layout_init() has yet to check. It may fail without setting
 * the error. Call inputs_close() afterwards, also on failure. */
bool inputs_from_json(struct inputs *inputs, json_t *object, struct error *error);
