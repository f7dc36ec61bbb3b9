/* Reads a checkpoint as one model, however many layers it has. */
#pragma once

#include "common/checkpoint/checkpoint.h"

/* Counters come before rows, and a partition's room after them. Each key comes once, from the
 * newest layer that has it, unless a newer one has removed it. All else comes from the newest
 * layer. */
bool checkpoint_read(const struct checkpoint *checkpoint, const struct block_visitor *visitor,
                     struct error *error);
