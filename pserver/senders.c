#include "pserver/senders.h"

#include <inttypes.h>

struct sender {
    uint64_t identity;
    pthread_mutex_t lock; /* a retry waits here while the original is still being applied */
    uint64_t applied;
};

struct sender *senders_find(struct senders *senders, uint64_t identity, struct error *error)
{
    for (size_t i = 0; i < senders->count; i++) {
        if (senders->items[i]->identity == identity) {
            return senders->items[i];
        }
    }
    if (senders->count == SENDERS_MAX) {
        error_set(error, STATUS_TOO_LARGE, "the limit is %d senders", SENDERS_MAX);
        return NULL;
    }
    struct sender *sender = allocate(1, sizeof *sender, error);
    if (!sender || !ARRAY_PUSH(senders, sender, error)) {
        free(sender);
        return NULL;
    }
    *sender = (struct sender){identity, PTHREAD_MUTEX_INITIALIZER, 0};
    return sender;
}

void senders_close(struct senders *senders)
{
    for (size_t i = 0; i < senders->count; i++) {
        free(senders->items[i]);
    }
    free(senders->items);
}

bool sender_apply(struct sender *sender, uint64_t number, const struct push *push,
                  struct store *store, struct error *error)
{
    pthread_mutex_lock(&sender->lock);
    bool ok =
        number <= sender->applied ||
        FAIL(error, STATUS_FAILED, "push %" PRIu64 " follows only %" PRIu64 " that are known here",
             number, sender->applied);
    if (number == sender->applied) {
        sender->applied++;
        ok = store_apply(store, &push->gradient, push->scaling, error);
    }
    pthread_mutex_unlock(&sender->lock);
    return ok;
}
