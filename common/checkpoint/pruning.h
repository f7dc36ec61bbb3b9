/* Which of a folder's checkpoints, or published versions, are no longer needed. */
#pragma once

#include "common/checkpoint/folder.h"

enum {
    PRUNED_BASES_MAX = 64 /* at a time, since each takes a descriptor */
};

struct pruning {
    struct keys doomed; /* the numbers to remove, in the order in which they can go */
    /* These keep a reader from pinning a version between its being chosen and its going. */
    int bars[PRUNED_BASES_MAX];
    size_t bar_count;
};

/* `numbers` are those in the folder, ascending. If memory runs out, it lists fewer. */
void pruning_begin(struct pruning *pruning, const struct folder *folder,
                   const struct keys *numbers);
void pruning_end(struct pruning *pruning);
