#include "trainer/comm/prefetcher.h"

#include <assert.h>
#include <stdlib.h>

void prefetcher_close(struct prefetcher *prefetcher)
{
    gradient_close(&prefetcher->held);
    gradient_close(&prefetcher->push.gradient);
    free(prefetcher->exchange.pulls.items);
}

void prefetcher_hold(struct prefetcher *prefetcher, uint64_t batch, struct gradient *gradient)
{
    assert(!prefetcher->holds);
    SWAP(struct gradient, prefetcher->held, *gradient);
    prefetcher->holds = true;
    prefetcher->held_batch = batch;
}

bool prefetcher_send(struct prefetcher *prefetcher, bool refreshes, struct error *error)
{
    assert(!prefetcher->under_way);
    struct exchange *exchange = &prefetcher->exchange;
    if (prefetcher->holds) {
        SWAP(struct gradient, prefetcher->push.gradient, prefetcher->held);
        prefetcher->push.scaling =
            (struct scaling){.factor = 1, .means = 1, .batches = 1, .damped = prefetcher->damps};
        prefetcher->pushed_batch = prefetcher->held_batch;
    }
    prefetcher->pushes[0] = &prefetcher->push;
    exchange->pushes = prefetcher->pushes;
    exchange->push_count = prefetcher->holds;
    exchange->dense = prefetcher->holds || refreshes ? prefetcher->weights->values : NULL;
    prefetcher->under_way = prefetcher->holds || refreshes || exchange->pulls.count > 0;
    prefetcher->holds = false;
    return !prefetcher->under_way || client_send(prefetcher->client, exchange, error);
}

bool prefetcher_await(struct prefetcher *prefetcher, struct error *error)
{
    if (!prefetcher->under_way) {
        return true;
    }
    prefetcher->under_way = false;
    TRY(client_receive(prefetcher->client, &prefetcher->exchange, error));
    if (prefetcher->exchange.dense) {
        prefetcher->weights->version = prefetcher->exchange.version;
    }
    if (prefetcher->exchange.push_count > 0) {
        prefetcher->hook.run(prefetcher->hook.context, prefetcher->pushed_batch);
    }
    if (prefetcher->exchange.pulls.count > 0) {
        prefetcher->embeddings_version = prefetcher->exchange.version;
    }
    prefetcher->exchange.pulls.count = 0;
    return true;
}
