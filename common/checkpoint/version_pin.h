/* A job prunes the versions that it has published, but none from a pinned one on. A pin is a shared
 * flock() on the manifest of a version with a base. */
#pragma once

#include <stdbool.h>

/* Pins what it takes to read `path`: a version, or the newest one in a folder of them. Gives a
 * descriptor, which the pin lasts as long as; or -1 if there is nothing to pin, or no way. */
int version_pin(const char *path);

bool version_is_pinned(const char *path);
