/* Reads a time. */
#pragma once

#include "common/data/formats/cell.h"

/* Gives Unix seconds, or NaN if the time is missing.
 *
 * A number counts from 1970: in seconds below 1e11, and from there on, by each factor of 1,000, in
 * milliseconds, microseconds and nanoseconds. So any time from 1974 to 5137 is read rightly in any
 * of those units. Text is ISO 8601, as in "2026-12-01", "2026-12-01 09:30" or
 * "2026-12-01T09:30:00.5+01:00", and is in UTC unless it has an offset. */
bool cell_to_time(struct cell cell, double *seconds, struct error *error);
