/* Files that a job writes. */
#pragma once

#include "common/base/text.h"

/* Fails now if writing `path` at the end of a long job would. It changes nothing. */
bool output_check(const char *path, struct error *error);

/* Replaces the file atomically. A link, a pipe or a device is written in place. */
bool output_replace(const char *path, struct span content, struct error *error);
