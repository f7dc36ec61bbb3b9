/* One thread's run of a model's graph over a batch. It keeps its memory from one batch to the next.
 */
#pragma once

#include "common/model/model.h"

enum {
    RETRIEVAL_EXAMPLES_MAX = 8192 /* in a slice, which is scored against itself */
};

/* A row set, in the current batch. */
struct extent {
    size_t rows;
    size_t padded_rows;
    size_t first_value;
    size_t first_start; /* of its sequence's segments, among the pass's */
};

struct pass {
    const struct model *model;
    const struct backend *backend;
    bool averages; /* the values of a gradient are the mean over its batch, not the sum */
    struct backend_context *context; /* NULL until the first batch */

    /* Of the current batch. */
    const struct batch *batch;
    struct ARRAY_OF(struct extent) extents;
    struct ARRAY_OF(struct table_work) tables;
    struct indexes starts;
    struct device_buffers buffers;
    struct outcome outcome;
    const float *logits; /* of the first binary head, or NULL; after a batch with examples */
};

void pass_init(struct pass *pass, const struct model *model, const struct backend *backend);
void pass_close(struct pass *pass);

/* The batch has examples, and holds its embeddings; `weights` are the dense ones. It computes only
 * what the results need. *logits are the pass's, with model_logit_offset() added. */
bool pass_predict(struct pass *pass, const struct batch *batch, const float *weights,
                  const float **logits, struct error *error);

/* Likewise, but the batch may be empty. */
bool pass_differentiate(struct pass *pass, const struct batch *batch, const float *weights,
                        struct gradient *gradient, struct error *error);

/* A value from op_result(), on the host, until the next batch. Its rows have no gaps. */
struct matrix pass_result(const struct pass *pass, struct value result);
