/* Refuses options that a trainer cannot honour together, and warns of those that do nothing. */
#pragma once

#include "trainer/session/setup.h"

bool option_checks_place(const struct cluster_settings *cluster, struct error *error);

/* For a setup that has found its data, and read any model file that it needs. */
bool option_checks_run(const struct setup *setup, struct error *error);

/* Logs the mode, the batch and the kernels, and the warnings. */
void option_checks_describe(const struct setup *setup, const struct options *options);

/* `files` are flags, each with its path or NULL. Fails if the i-th cannot be written, is one of
 * those before it, or `is_data`. */
bool option_checks_output(const char *files[][2], size_t i, bool is_data, struct error *error);
