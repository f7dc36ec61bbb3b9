/* From a batch to the rows that it needs. */
#pragma once

#include "trainer/client/client.h"
#include "trainer/model/model.h"

/* Adds the pulls that will fill batch->rows. */
bool pulls_add_batch(struct row_pulls *pulls, const struct model *model, struct batch *batch,
                     struct error *error);
