/* Recall within a batch: whether an example's query puts its own item among the first RECALL_K of
 * the batch's distinct items. */
#pragma once

#include "trainer/eval/metrics.h"

struct retrieved {
    const float *queries; /* [examples, width] */
    const float *items;   /* likewise */
    size_t width;
    const struct id_group *ids; /* that tell the items apart */
    size_t slot;
};

struct recalled {
    uint32_t ranks[EVALUATION_BATCH]; /* of each example's own item, from 1 */
    double chance;                    /* that a ranking at random recalls one */
};

bool recall_find(struct recalled *recalled, struct retrieved retrieved, const struct batch *batch,
                 struct error *error);
