#include "cli/saved_client.h"

#include <string.h>

#include "common/checkpoint/restore.h"
#include "trainer/client/local.h"

static bool pull(struct client *client, struct exchange *exchange, struct error *error)
{
    struct saved_client *saved = (struct saved_client *)client;
    if (saved->store) {
        return local_exchange(saved->store, exchange, error);
    }
    mapped_model_pull(&saved->mapped, &exchange->pulls);
    if (exchange->dense) {
        memcpy(exchange->dense, saved->mapped.dense,
               schema_dense_count(&saved->mapped.saved->schema) * sizeof(float));
    }
    return true;
}

bool saved_client_open(struct saved_client *client, const struct saved_model *saved,
                       struct error *error)
{
    static const struct client_ops OPS = {.receive = pull};
    *client = (struct saved_client){.client.ops = &OPS};
    if (!saved->is_checkpoint) {
        return mapped_model_open(&client->mapped, saved, error);
    }
    client->store = store_create(&saved->schema, (struct shard){0, 1}, NULL, error);
    return client->store && checkpoint_restore(&saved->checkpoint, client->store, error);
}

void saved_client_close(struct saved_client *client)
{
    store_destroy(client->store);
    mapped_model_close(&client->mapped);
}
