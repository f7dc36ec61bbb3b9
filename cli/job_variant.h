/* A job that a search makes from the user's, by changing some options. It does not search itself.
 */
#pragma once

#include <stdio.h>

#include "common/options/options.h"

enum variant_outputs {
    WITH_OUTPUTS,
    WITHOUT_OUTPUTS /* it writes none of the files that the user's job names */
};

/* Adds the flags that give an option that value; "" is its default. */
bool job_variant_change(struct strings *changes, const char *name, const char *value,
                        struct error *error);

/* Call options_close() afterwards, also on failure. */
bool job_variant_load(struct options *variant, const struct options *base,
                      enum variant_outputs outputs, const struct strings *changes,
                      struct error *error);

/* Whether a variant WITHOUT_OUTPUTS lacks the option. */
bool job_variant_drops(const struct option *option);

/* These give the options that have been set, as a job file. */
void job_variant_print(const struct options *variant, FILE *stream);
bool job_variant_write(const struct options *variant, const char *path, struct error *error);
