/* Pulls from a saved model: an export is mapped, and a checkpoint is loaded into memory. */
#pragma once

#include "serving/mapped_model.h"
#include "trainer/client/client.h"

/* It must not move. Any thread may use `client`. */
struct saved_client {
    struct client client;
    struct store *store; /* of a checkpoint */
    struct mapped_model mapped;
};

/* `saved` outlives it. Call saved_client_close() afterwards, also on failure. */
bool saved_client_open(struct saved_client *client, const struct saved_model *saved,
                       struct error *error);
void saved_client_close(struct saved_client *client);

struct known_keys saved_client_known_keys(const struct saved_client *client);
