#include "trainer/comm/courier.h"

void courier_close(struct courier *courier)
{
    gradient_close(&courier->push.gradient);
    free(courier->exchange.pulls.items);
}

bool courier_send(struct courier *courier, uint64_t batch, struct gradient *gradient,
                  struct error *error)
{
    struct exchange *exchange = &courier->exchange;
    if (gradient) {
        SWAP(struct gradient, courier->push.gradient, *gradient);
        courier->push.scaling = (struct scaling){1, 1, 1, PART_ALL};
        courier->batch = batch;
    }
    courier->pushes[0] = &courier->push;
    exchange->pushes = courier->pushes;
    exchange->push_count = gradient != NULL;
    exchange->dense = gradient ? courier->weights : NULL;
    courier->away = gradient || exchange->pulls.count > 0;
    return !courier->away || client_send(courier->client, exchange, error);
}

bool courier_await(struct courier *courier, struct error *error)
{
    if (!courier->away) {
        return true;
    }
    courier->away = false;
    bool ok = client_receive(courier->client, &courier->exchange, error);
    if (ok && courier->exchange.push_count > 0) {
        courier->hook.run(courier->hook.context, courier->batch);
    }
    courier->exchange.pulls.count = 0;
    return ok;
}
