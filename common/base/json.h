/* JSON files, through Jansson. */
#pragma once

#include <jansson.h>

#include "common/base/clock.h"

/* The number, or null if it is not finite. */
json_t *json_figure(double value);

/* A member of an object: NaN or 0 if either is missing. */
double json_figure_at(const json_t *object, const char *key);
uint64_t json_count_at(const json_t *object, const char *key);

/* Takes the text as an editor may have saved it. For json_decref(). */
json_t *json_read_file(const char *path, struct error *error);

/* Replaces the file as output_replace() does. Takes over `value`, also on failure. */
bool json_write_file(json_t *value, const char *path, const struct deadline *deadline,
                     struct error *error);
