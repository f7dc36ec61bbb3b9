/* Gathers a job's options from flags, the environment, a job file and the defaults. */
#pragma once

#include "common/options/given.h"

/* `arguments` holds only flags and ends in NULL. Call options_close() afterwards, also on failure.
 * With --help or --version, nothing else is read or checked. */
bool options_load(struct options *options, char *const *arguments, struct error *error);
/* The same without the environment. */
bool options_load_flags(struct options *options, char *const *arguments, struct error *error);
