/* --init-params: starting weights from a safetensors file or a checkpoint. In a file, a dense
 * tensor is under its name, and a table is NAME.ids and NAME.rows. */
#pragma once

#include "common/checkpoint/safetensors.h"
#include "common/saved/saved_model.h"

/* A zeroed one holds nothing. */
struct init_params {
    const char *features;              /* of the model that it is from, if it says */
    struct config_signature signature; /* likewise */
    struct saved_model *saved;         /* NULL unless it is a checkpoint */
    struct safetensors file; /* of a checkpoint, only a list of what its export would hold */
    /* Set it before matching. What the model lacks, or has in another shape, is then passed over.
     */
    bool takes_what_fits;

    /* By the model's tensors and tables, once it is matched. An entry is NULL if the file lacks
     * that part. */
    const struct stored_tensor **tensors;
    const struct stored_tensor **ids;
    const struct stored_tensor **rows;
};

/* Call init_params_close() afterwards, also on failure. */
bool init_params_open(struct init_params *params, const char *path, struct error *error);
/* Matches its names, types and shapes with the model's, once. */
bool init_params_match(struct init_params *params, const struct schema *schema,
                       struct error *error);
void init_params_close(struct init_params *params);

/* The names of its tensors and tables that the model does not take. */
void init_params_list_left_out(const struct init_params *params, const struct schema *schema,
                               char *list, size_t capacity);

/* The names of the model's tables and tensors that it lacks. */
void init_params_list_missing(const struct init_params *params, const struct schema *schema,
                              char *list, size_t capacity);
