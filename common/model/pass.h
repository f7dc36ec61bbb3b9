/* One thread's run of a model over a batch. It keeps its memory from one batch to the next. */
#pragma once

#include "common/model/model.h"

struct pass {
    const struct model *model;
    const struct backend *backend;
    bool averages; /* the values of a gradient are the mean over its batch, not the sum */
    struct backend_context *context; /* NULL until the first batch */

    /* Of the current batch. */
    const struct batch *batch;
    struct device_buffers buffers;
    const float *logits; /* on the host, after pass_differentiate() of a batch with examples */
};

void pass_init(struct pass *pass, const struct model *model, const struct backend *backend);
void pass_close(struct pass *pass);

/* The batch has examples, and holds its embeddings; `weights` are the dense ones. *logits is valid
 * until the next call. */
bool pass_predict(struct pass *pass, const struct batch *batch, const float *weights,
                  const float **logits, struct error *error);

/* Likewise, but the batch may be empty. */
bool pass_differentiate(struct pass *pass, const struct batch *batch, const float *weights,
                        struct gradient *gradient, struct error *error);

/* For layers: runs one of the operations in struct backend. */
#define COMPUTE(pass, operation, ...) (pass)->backend->operation((pass)->context, __VA_ARGS__)

/* Each is [examples, the activation's width]; the logits' width is 1. */
struct matrix pass_values(const struct pass *pass, struct activation activation);
struct matrix pass_deltas(const struct pass *pass, struct activation activation);
struct matrix pass_logits(const struct pass *pass);
struct matrix pass_logit_deltas(const struct pass *pass);
struct matrix pass_numbers(const struct pass *pass);
struct matrix matrix_columns(struct matrix matrix, size_t first, size_t count);

/* What the values of a gradient are a multiple of the batch's mean by. */
double pass_gradient_factor(const struct pass *pass);
