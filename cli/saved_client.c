#include "cli/saved_client.h"

static bool pull(struct client *client, struct exchange *exchange, struct error *error)
{
    (void)error;
    const struct weights *weights = &((struct saved_client *)client)->weights;
    weights_pull(weights, &exchange->pulls);
    if (exchange->dense) {
        array_copy(exchange->dense, 0, weights->dense, schema_dense_count(weights->schema),
                   sizeof(float));
    }
    return true;
}

bool saved_client_open(struct saved_client *client, const struct saved_model *saved,
                       struct error *error)
{
    static const struct client_ops OPS = {.receive = pull};
    *client = (struct saved_client){.client.ops = &OPS};
    return weights_open(&client->weights, saved, error);
}

void saved_client_close(struct saved_client *client)
{
    weights_close(&client->weights);
}
