/* A saved model's weights, ready for scoring: an export may be mapped, and a checkpoint or a
 * published version is loaded without its optimizer state. Any thread may pull. */
#pragma once

#include "serving/mapped_model.h"
#include "serving/row_map.h"

/* A zeroed one is closed. */
struct weights {
    const struct schema *schema;
    float *dense;
    struct mapped_model mapped; /* of a mapped export, which has none of the rest */
    struct row_part *parts;     /* where each table is in the maps; see joint_rows.h */
    struct row_map *tables;
    struct row_map *overlays; /* what weights_update.h has yet to merge into them; or NULL */
    double *log_decays;
};

/* `saved` outlives it. Call weights_close() afterwards, also on failure. */
bool weights_open(struct weights *weights, const struct saved_model *saved, struct error *error);

/* The same, but an export is copied into memory too. That takes as long as a checkpoint; then
 * pulls are faster, and the file may change. */
bool weights_load(struct weights *weights, const struct saved_model *saved, struct error *error);
void weights_close(struct weights *weights);

/* A key that has no row gets its initial one, as it would from a pserver. */
void weights_pull(const struct weights *weights, const struct row_pulls *pulls);

/* `weights` outlives the result. */
struct known_keys weights_known_keys(const struct weights *weights);
