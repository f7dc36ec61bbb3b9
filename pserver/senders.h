/* The rule of the async modes: a push is applied on arrival, and once. Each sender numbers its
 * pushes and has one in flight, so one number is all there is to remember. */
#pragma once

#include "common/store/slice_tree.h"
#include "common/store/store.h"

enum {
    SENDERS_MAX = 1 << 16
};

struct sender;

/* A zeroed one is empty. One thread at a time may look a sender up. */
struct senders ARRAY_OF(struct sender *);

/* Adds the sender if it is new. It lives as long as the list. */
struct sender *senders_find(struct senders *senders, uint64_t identity, struct error *error);
void senders_close(struct senders *senders);

/* Applies push number `number`, unless that has been done. Any thread may call it; different
 * senders do not wait for each other. */
bool sender_apply(struct sender *sender, uint64_t number, const struct push *push,
                  struct store *store, struct error *error);
