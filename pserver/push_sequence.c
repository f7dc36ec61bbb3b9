#include "pserver/push_sequence.h"

#include <inttypes.h>

struct push_sequence {
    uint64_t identity;
    pthread_mutex_t lock; /* a retry waits here while the original is still being applied */
    uint64_t applied;
};

struct push_sequence *push_sequences_find(struct push_sequences *sequences, uint64_t identity,
                                          struct error *error)
{
    for (size_t i = 0; i < sequences->count; i++) {
        if (sequences->items[i]->identity == identity) {
            return sequences->items[i];
        }
    }
    if (sequences->count == PUSH_SEQUENCES_MAX) {
        error_set(error, STATUS_TOO_LARGE, "the limit is %d senders", PUSH_SEQUENCES_MAX);
        return NULL;
    }
    struct push_sequence *sequence = allocate(1, sizeof *sequence, error);
    if (!sequence || !ARRAY_PUSH(sequences, sequence, error)) {
        free(sequence);
        return NULL;
    }
    *sequence = (struct push_sequence){identity, PTHREAD_MUTEX_INITIALIZER, 0};
    return sequence;
}

void push_sequences_close(struct push_sequences *sequences)
{
    for (size_t i = 0; i < sequences->count; i++) {
        free(sequences->items[i]);
    }
    free(sequences->items);
}

bool push_sequence_apply(struct push_sequence *sequence, uint64_t number, const struct push *push,
                         struct store *store, struct gradient *window, struct error *error)
{
    pthread_mutex_lock(&sequence->lock);
    bool ok = true;
    if (number > sequence->applied) {
        ok = FAIL(error, STATUS_FAILED,
                  "push %" PRIu64 " follows only %" PRIu64 " that are known here", number,
                  sequence->applied);
    } else if (number == sequence->applied) {
        sequence->applied++;
        ok = push_apply(push, push->scaling, store, window, NULL, error);
    }
    pthread_mutex_unlock(&sequence->lock);
    return ok;
}
