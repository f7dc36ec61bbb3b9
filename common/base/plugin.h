/* Plug-ins lie at ../lib/sounder from the program, in the build folder as when it is installed. */
#pragma once

#include "common/base/error.h"

/* Gives the address of a symbol in one, which stays loaded. `advice` says how to get the file. */
const void *plugin_load(const char *file, const char *symbol, const char *advice,
                        struct error *error);
