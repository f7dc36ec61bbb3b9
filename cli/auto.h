/* sounder run --auto: settles the options that the user left open. */
#pragma once

#include "common/options/options.h"

/* Sets *chosen to the job to run, and prints it as a job file. Returns an exit status, having
 * logged any failure. Call options_close() afterwards, also on failure. */
int auto_choose(const struct options *given, struct options *chosen);
