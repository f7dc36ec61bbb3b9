/* A file's text as UTF-8: decompressed and converted, as its first bytes call for. */
#pragma once

#include <stddef.h>

#include "common/base/clock.h"

struct source;

/* `patience` bounds each wait for a pipe. It and `path` outlive the source. */
struct source *source_create(const char *path, const struct patience *patience,
                             struct error *error);
void source_destroy(struct source *source);

/* Reads up to `capacity` bytes, which is at least 4. *length is 0 only at the true end: a cut
 * archive is an error. */
bool source_read(struct source *source, char *text, size_t capacity, size_t *length,
                 struct error *error);

/* How many of the file's own bytes have been used. */
uint64_t source_offset(const struct source *source);
