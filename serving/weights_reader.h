/* From a checkpoint's blocks to the weights for scoring. */
#pragma once

#include "serving/joint_rows.h"

struct weights_reader {
    struct weights
        *weights; /* gets rows as joint_rows_put() says, and new `dense` and `log_decays` */
    /* Optional, for each table: a row that the weights' `tables` have just so is left out. The
     * number of every row that they have at all gets its bit set here. */
    struct keys *matched;
    struct floats scratch;
    size_t dense_read;
};

typedef bool block_source(const struct checkpoint *checkpoint, const struct block_visitor *visitor,
                          struct error *error);

bool weights_read(struct weights_reader *reader, block_source *source,
                  const struct checkpoint *checkpoint, struct error *error);
