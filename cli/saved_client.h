/* A saved model's weights, as a client that only pulls. */
#pragma once

#include "serving/weights.h"
#include "trainer/client/client.h"

/* It must not move. Any thread may use `client`. */
struct saved_client {
    struct client client;
    struct weights weights;
};

/* `saved` outlives it. Call saved_client_close() afterwards, also on failure. */
bool saved_client_open(struct saved_client *client, const struct saved_model *saved,
                       struct error *error);
void saved_client_close(struct saved_client *client);
