/* Which of a folder's checkpoints, or published versions, are no longer needed. */
#pragma once

#include "common/checkpoint/folder.h"

/* `numbers` are those in the folder, ascending. Appends the ones to remove, in the order in which
 * they can go. If memory runs out, it lists fewer. */
void pruning_choose(const struct folder *folder, const struct keys *numbers, struct keys *doomed);
