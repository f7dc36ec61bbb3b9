/* From a batch to the embeddings that it needs. */
#pragma once

#include "common/model/model.h"
#include "common/store/row_pull.h"

/* Adds the pulls that will fill batch->rows. */
bool pulls_add_batch(struct row_pulls *pulls, const struct model *model, struct batch *batch,
                     struct error *error);

/* Call it once they have come, before the pass. It turns the embeddings of added columns into how
 * far they have moved, so that those start at zero. */
bool pulls_settle_batch(const struct model *model, struct batch *batch, struct error *error);
