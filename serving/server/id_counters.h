/* The scoring threads' side of inference.h's id_counters. */
#pragma once

#include "serving/server/inference.h"

/* Moves a thread's counts into the totals. A new model keeps those of the columns that it still
 * has. */
bool id_counters_take(struct id_counters *counters, uint64_t model_serial,
                      struct unknown_ids *counts, struct error *error);
