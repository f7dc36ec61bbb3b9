/* --init-params: starting weights from a safetensors file. A dense tensor is there under its name,
 * and a table as NAME.ids and NAME.rows. */
#pragma once

#include "common/checkpoint/safetensors.h"
#include "trainer/client/client.h"

/* A zeroed one holds nothing. Each pointer is NULL if the file lacks that part of the model. */
struct init_params {
    struct safetensors file;
    const struct stored_tensor *tensors[TENSORS_MAX];
    const struct stored_tensor *ids[TABLES_MAX];
    const struct stored_tensor *rows[TABLES_MAX];
};

/* Matches the file's names, types and shapes with the model's. Call init_params_close() afterwards,
 * also on failure. */
bool init_params_open(struct init_params *params, const char *path, const struct schema *schema,
                      struct error *error);
void init_params_close(struct init_params *params);

/* Fails if the file lacks any part of the model. */
bool init_params_check_whole(const struct init_params *params, const struct schema *schema,
                             struct error *error);

/* Streams the weights to untouched parameters, and logs what the file lacks. */
bool init_params_load(const struct init_params *params, const struct schema *schema,
                      struct client *client, struct error *error);
