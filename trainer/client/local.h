/* An exchange with a store in this process. */
#pragma once

#include "common/store/store.h"
#include "trainer/client/client.h"

bool local_exchange(struct store *store, struct exchange *exchange, struct error *error);

struct local {
    struct client client;
    struct store *store;
    struct checkpoint_handler handler;
    bool rounds; /* pulls, to bfloat16 */
};

/* A client that only loads and pulls. It needs no closing, and does not own the store. */
struct local local_borrow(struct store *store);

/* Gives a local client that was created with no schema its tables. */
bool local_declare(struct client *client, const struct schema *schema, struct error *error);
