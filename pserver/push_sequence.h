/* The rule of the async modes: a push is applied on arrival, and once. Each client numbers its
 * pushes and has one in flight, so one number is all there is to remember. A client's sequence is
 * named by Declaration.sender, and outlives its connections. */
#pragma once

#include "pserver/spooled_push.h"

enum {
    PUSH_SEQUENCES_MAX = 1 << 16
};

struct push_sequence;

/* A zeroed one is empty. One thread at a time may look a sequence up. */
struct push_sequences ARRAY_OF(struct push_sequence *);

/* Adds the sequence if it is new. It lives as long as the list. */
struct push_sequence *push_sequences_find(struct push_sequences *sequences, uint64_t identity,
                                          struct error *error);
void push_sequences_close(struct push_sequences *sequences);

/* Applies push number `number`, unless that has been done. Any thread may call it; different
 * sequences do not wait for each other. `window` is as for push_apply(). */
bool push_sequence_apply(struct push_sequence *sequence, uint64_t number, const struct push *push,
                         struct store *store, struct gradient *window, struct error *error);
