/* A saved model's weights, ready for scoring: an export is mapped, and a checkpoint or a published
 * version is loaded without its optimizer state. Any thread may pull. */
#pragma once

#include "serving/mapped_model.h"
#include "serving/row_map.h"

/* A zeroed one is closed. */
struct weights {
    const struct schema *schema;
    float *dense;
    struct mapped_model mapped; /* of an export, which has none of the rest */
    struct row_map *tables;
    struct row_map *overlays; /* what weights_update.h has yet to merge into them; or NULL */
    double *log_decays;
};

/* `saved` outlives it. Call weights_close() afterwards, also on failure. */
bool weights_open(struct weights *weights, const struct saved_model *saved, struct error *error);
void weights_close(struct weights *weights);

/* A key that has no row gets its initial one, as it would from a pserver. */
void weights_pull(const struct weights *weights, const struct row_pulls *pulls);

/* `weights` outlives the result. */
struct known_keys weights_known_keys(const struct weights *weights);
