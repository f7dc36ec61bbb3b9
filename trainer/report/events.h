/* Event files for TensorBoard. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "common/base/error.h"

/* Starts a new file in the folder, for fclose(). TensorBoard drops what earlier files say of
 * `first_step` and later, as a job that has gone back to a checkpoint needs. */
FILE *events_open(const char *folder, uint64_t first_step, struct error *error);

/* A NaN is left out. A failure shows when the stream is flushed. */
void events_add(FILE *stream, const char *tag, uint64_t step, double value);
