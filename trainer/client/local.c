/* The parameters in the trainer's own process: the same store that a pserver has, as the only
 * shard. */
#include <assert.h>

#include "common/store/store.h"
#include "trainer/client/client.h"

struct local {
    struct client client;
    struct store *store;
};

static bool exchange_locally(struct client *client, struct exchange *exchange, struct error *error)
{
    struct store *store = ((struct local *)client)->store;
    assert(exchange->push_count <= 1);
    if (exchange->push_count > 0) {
        if (!store_apply(store, &exchange->pushes[0]->gradient, error)) {
            return false;
        }
        exchange->result = push_result(exchange->pushes[0]);
        client->traffic.pushes++;
    }
    for (size_t i = 0; i < exchange->pulls.count; i++) {
        const struct row_pull *pull = &exchange->pulls.items[i];
        sparse_table_read(store->tables[pull->table], pull->keys, pull->count, pull->rows);
    }
    if (exchange->dense) {
        dense_table_read(store->dense, 0, store->dense_count, exchange->dense);
    }
    if (exchange->digest) {
        *exchange->digest = store_digest(store);
    }
    return true;
}

static void destroy(struct client *client)
{
    store_destroy(((struct local *)client)->store);
    free(client);
}

struct client *client_create_local(const struct schema *schema, struct error *error)
{
    struct local *local = allocate(1, sizeof *local, error);
    if (!local) {
        return NULL;
    }
    *local = (struct local){{.exchange = exchange_locally, .destroy = destroy},
                            store_create(schema, (struct shard){0, 1}, error)};
    if (!local->store) {
        free(local);
        return NULL;
    }
    return &local->client;
}
