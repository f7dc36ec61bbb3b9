/* The losses of consecutively numbered batches or steps, on their way to the loss log. */
#pragma once

#include "common/base/array.h"
#include "proto/sounder.pb-c.h"

enum {
    LOSS_QUEUE_MAX = 1 << 20, /* those who fill a queue keep it within this */
    LOSSES_PER_MESSAGE = 2048,
};

struct loss {
    uint64_t examples; /* 0 if every line was bad */
    double sum;
    uint64_t bad_lines;
    bool added; /* in a queue: this number is not a gap */
};

/* A zeroed one is empty, and starts at number 0. */
struct loss_queue {
    uint64_t first;
    size_t head; /* where `first` is in `losses` */
    struct ARRAY_OF(struct loss) losses;
};

/* One past the highest number that it has. */
uint64_t loss_queue_end(const struct loss_queue *queue);

/* The number is from `first` on, and before the end. */
struct loss *loss_queue_at(const struct loss_queue *queue, uint64_t number);

/* The first number, from `from` on, that has no loss yet. */
uint64_t loss_queue_first_gap(const struct loss_queue *queue, uint64_t from);

/* Adds to the loss with that number, which is not before `first`. */
bool loss_queue_add(struct loss_queue *queue, uint64_t number, struct loss loss,
                    struct error *error);

/* Takes the first loss, if it is there. */
bool loss_queue_pop(struct loss_queue *queue, struct loss *loss);

/* Drops the losses before that number. */
void loss_queue_drop(struct loss_queue *queue, uint64_t until);
void loss_queue_close(struct loss_queue *queue);

/* A message with room for its values. It points into itself. */
struct loss_message {
    Sounder__Losses message;
    uint64_t examples[LOSSES_PER_MESSAGE];
    double sums[LOSSES_PER_MESSAGE];
    uint64_t bad_lines[LOSSES_PER_MESSAGE];
};

/* Describes as many of the losses before `until` as fit. They stay queued until they are dropped.
 */
Sounder__Losses *loss_queue_write(const struct loss_queue *queue, uint64_t until,
                                  struct loss_message *out);

/* Adds the message's losses from number *received on, as far as they fit, and advances *received.
 * So a message that comes twice counts once. */
bool loss_queue_read(struct loss_queue *queue, const Sounder__Losses *message, uint64_t *received,
                     struct error *error);
