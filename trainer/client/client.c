#include "trainer/client/client.h"

struct client *client_fork(struct client *client, struct error *error)
{
    if (client->ops->fork) {
        return client->ops->fork(client, error);
    }
    client->extra_users++;
    return client;
}

void client_destroy(struct client *client)
{
    if (client && client->extra_users-- == 0) {
        client->ops->destroy(client);
    }
}

bool client_exchange(struct client *client, struct exchange *exchange, struct error *error)
{
    TRY(client_send(client, exchange, error));
    return client_receive(client, exchange, error);
}

bool client_send(struct client *client, struct exchange *exchange, struct error *error)
{
    return !client->ops->send || client->ops->send(client, exchange, error);
}

bool client_receive(struct client *client, struct exchange *exchange, struct error *error)
{
    return client->ops->receive(client, exchange, error);
}

bool client_checkpoint_request(struct client *client, Sounder__Action action, uint64_t id,
                               const struct manifest *manifest, struct checkpoint_reply *reply,
                               struct error *error)
{
    char *text = manifest ? manifest_format(manifest, error) : NULL;
    TRY(text || !manifest);
    Sounder__Order order = SOUNDER__ORDER__INIT;
    order.action = action;
    order.id = id;
    order.manifest = text ? text : order.manifest;
    struct exchange exchange = {.order = &order, .checkpoint_reply = reply};
    bool ok = client_exchange(client, &exchange, error);
    free(text);
    return ok;
}
