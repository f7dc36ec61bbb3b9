/* The parameters in the trainer's own process: the same store that a pserver has, as the only
 * shard. */
#include "trainer/client/local.h"

#include <assert.h>

struct local {
    struct client client;
    struct store *store;
};

bool local_exchange(struct store *store, struct exchange *exchange, struct error *error)
{
    const struct load *load = exchange->load;
    if (load) {
        const struct row_pull *rows = &load->rows;
        dense_table_write(store->dense, load->first_dense, load->dense_count, load->dense);
        return rows->count == 0 || sparse_table_write(store->tables[rows->table], rows->keys,
                                                      rows->count, rows->rows, error);
    }
    assert(exchange->push_count <= 1);
    if (exchange->push_count > 0) {
        const struct push *push = exchange->pushes[0];
        struct scaling scaling = push->slices ? gradient_mean(&push->gradient) : push->scaling;
        if (!store_apply(store, &push->gradient, scaling, error)) {
            return false;
        }
        exchange->result = push_result(push);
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

static bool receive(struct client *client, struct exchange *exchange, struct error *error)
{
    client->meter->pushes += exchange->push_count;
    return local_exchange(((struct local *)client)->store, exchange, error);
}

static void destroy(struct client *client)
{
    store_destroy(((struct local *)client)->store);
    free(client);
}

struct client *client_create_local(const struct schema *schema, struct meter *meter,
                                   struct error *error)
{
    static const struct client_ops OPS = {.receive = receive, .destroy = destroy};
    struct local *local = allocate(1, sizeof *local, error);
    if (!local) {
        return NULL;
    }
    *local =
        (struct local){{&OPS, meter, 0}, store_create(schema, (struct shard){0, 1}, NULL, error)};
    if (!local->store) {
        free(local);
        return NULL;
    }
    return &local->client;
}
