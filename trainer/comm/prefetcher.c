#include "trainer/comm/prefetcher.h"

void prefetcher_close(struct prefetcher *prefetcher)
{
    gradient_close(&prefetcher->push.gradient);
    free(prefetcher->exchange.pulls.items);
}

bool prefetcher_send(struct prefetcher *prefetcher, uint64_t batch, struct gradient *gradient,
                     struct error *error)
{
    struct exchange *exchange = &prefetcher->exchange;
    if (gradient) {
        SWAP(struct gradient, prefetcher->push.gradient, *gradient);
        prefetcher->push.scaling = (struct scaling){1, 1, 1, PART_ALL};
        prefetcher->batch = batch;
    }
    prefetcher->pushes[0] = &prefetcher->push;
    exchange->pushes = prefetcher->pushes;
    exchange->push_count = gradient != NULL;
    exchange->dense = gradient ? prefetcher->weights : NULL;
    prefetcher->away = gradient || exchange->pulls.count > 0;
    return !prefetcher->away || client_send(prefetcher->client, exchange, error);
}

bool prefetcher_await(struct prefetcher *prefetcher, struct error *error)
{
    if (!prefetcher->away) {
        return true;
    }
    prefetcher->away = false;
    bool ok = client_receive(prefetcher->client, &prefetcher->exchange, error);
    if (ok && prefetcher->exchange.push_count > 0) {
        prefetcher->hook.run(prefetcher->hook.context, prefetcher->batch);
    }
    prefetcher->exchange.pulls.count = 0;
    return ok;
}
