/* A job prunes the versions that it has published, but none from a pinned one on. A pin is a shared
 * flock() on the manifest of a version with a base. */
#pragma once

#include <stdbool.h>

/* Pins what it takes to read `path`: a version, or the newest one in a folder of them. Gives a
 * descriptor, which the pin lasts as long as; or -1 if there is nothing to pin, or no way. */
int version_pin(const char *path);

/* For pruning: false if the version is pinned. Otherwise nobody can pin it until *fd is closed,
 * which is -1 if there is no way to pin it. */
bool version_bar_pins(const char *path, int *fd);
