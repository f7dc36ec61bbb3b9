/* Files that a job writes. */
#pragma once

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/text.h"

/* Fails now if writing `path` at the end of a long job would. It changes nothing. */
bool output_check(const char *path, struct error *error);

/* Whether two paths lead to one file, or would once it is written. A device is never the same. */
bool output_is_same(const char *path, const char *other);

/* Makes the folder and its parents, if they are missing. */
bool output_make_folder(const char *path, struct error *error);

/* Opens the file, empty. `deadline` bounds the wait for a named pipe's reader. */
FILE *output_open(const char *path, const struct deadline *deadline, struct error *error);

/* Replaces the file atomically. A link, a pipe or a device is written in place. */
bool output_replace(const char *path, struct span content, const struct deadline *deadline,
                    struct error *error);

/* $TMPDIR, or /tmp. */
const char *output_temporary_folder(void);

/* Opens an empty file there for reading and writing, or returns -1. It has no name, so it goes with
 * the process however that ends. The error gives only the cause. */
int output_open_temporary(struct error *error);
