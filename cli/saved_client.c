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
    TRY(client->store && checkpoint_restore(&saved->checkpoint, client->store, error));
    saved_model_unpin(saved);
    return true;
}

void saved_client_close(struct saved_client *client)
{
    store_destroy(client->store);
    mapped_model_close(&client->mapped);
}

static size_t count_stored(const void *context, size_t table, const uint64_t *keys, size_t count)
{
    const struct store *store = context;
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        known += sparse_table_holds(store->tables[table], keys[i]);
    }
    return known;
}

struct known_keys saved_client_known_keys(const struct saved_client *client)
{
    return client->store ? (struct known_keys){count_stored, client->store}
                         : mapped_model_known_keys(&client->mapped);
}
