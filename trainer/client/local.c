/* The parameters in the trainer's own process: the same store that a pserver has, as the only
 * shard. */
#include "trainer/client/local.h"

#include <assert.h>

struct reads {
    struct store *store;
    const struct row_pull *pulls;
};

static bool read_pull(void *context, size_t thread, size_t index, struct error *error)
{
    (void)thread;
    (void)error;
    const struct reads *reads = context;
    const struct row_pull *pull = &reads->pulls[index];
    sparse_table_read(reads->store->tables[pull->table], pull->keys, pull->count, pull->rows);
    return true;
}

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
        TRY(store_apply(store, &push->gradient, scaling, exchange->pool, error));
        exchange->result = push_result(push);
    }
    exchange->version = store_version(store);
    struct reads reads = {store, exchange->pulls.items};
    TRY(pool_run(exchange->pool, read_pull, &reads, exchange->pulls.count, error));
    if (exchange->dense) {
        dense_table_read(store->dense, 0, store->dense_count, exchange->dense);
    }
    if (exchange->digest) {
        *exchange->digest = store_digest(store);
    }
    return true;
}

/* As the wire would, for the same bits. */
static void round_pulls(const struct store *store, struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->pulls.count; i++) {
        const struct row_pull *pull = &exchange->pulls.items[i];
        simd->round_to_bf16(pull->rows, pull->count * store->schema.tables[pull->table].width);
    }
    if (exchange->dense) {
        simd->round_to_bf16(exchange->dense, store->dense_count);
    }
}

static bool receive(struct client *client, struct exchange *exchange, struct error *error)
{
    struct local *local = (struct local *)client;
    if (exchange->order) {
        return checkpoint_handler_run(&local->handler, exchange->order, local->store,
                                      exchange->checkpoint_reply, error);
    }
    if (exchange->push_count > 0) {
        client->meter->pushes++;
        store_measure(local->store);
    }
    TRY(local_exchange(local->store, exchange, error));
    if (local->rounds && !exchange->exact) {
        round_pulls(local->store, exchange);
    }
    return true;
}

static void destroy(struct client *client)
{
    struct local *local = (struct local *)client;
    checkpoint_handler_close(&local->handler);
    store_destroy(local->store);
    free(local);
}

static const struct client_ops OPS = {.receive = receive, .destroy = destroy};

struct local local_borrow(struct store *store)
{
    return (struct local){.client.ops = &OPS, .store = store};
}

struct client *client_create_local(const struct saving_settings *saving, enum precision precision,
                                   const struct schema *schema, struct meter *meter,
                                   struct error *error)
{
    struct local *local = allocate(1, sizeof *local, error);
    if (!local) {
        return NULL;
    }
    *local = (struct local){{&OPS, meter, 0}, .rounds = precision == PRECISION_BF16};
    checkpoint_handler_init(&local->handler, saving, (struct shard){0, 1});
    if (schema && !local_declare(&local->client, schema, error)) {
        free(local);
        return NULL;
    }
    return &local->client;
}

bool local_declare(struct client *client, const struct schema *schema, struct error *error)
{
    struct local *local = (struct local *)client;
    local->store = store_create(schema, local->handler.shard, NULL, error);
    return local->store != NULL;
}
