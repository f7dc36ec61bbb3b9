#include "common/cluster/loss_queue.h"

#include <string.h>

struct loss *loss_queue_at(const struct loss_queue *queue, uint64_t number)
{
    return &queue->losses.items[queue->head + (number - queue->first)];
}

uint64_t loss_queue_end(const struct loss_queue *queue)
{
    return queue->first + (queue->losses.count - queue->head);
}

uint64_t loss_queue_first_gap(const struct loss_queue *queue, uint64_t from)
{
    while (from < loss_queue_end(queue) && loss_queue_at(queue, from)->added) {
        from++;
    }
    return from;
}

bool loss_queue_add(struct loss_queue *queue, uint64_t number, struct loss loss,
                    struct error *error)
{
    while (loss_queue_end(queue) <= number) {
        TRY(ARRAY_PUSH(&queue->losses, (struct loss){0}, error));
    }
    struct loss *total = loss_queue_at(queue, number);
    total->examples += loss.examples;
    total->sum += loss.sum;
    total->bad_lines += loss.bad_lines;
    total->added = true;
    return true;
}

bool loss_queue_pop(struct loss_queue *queue, struct loss *loss)
{
    if (queue->first == loss_queue_end(queue) || !loss_queue_at(queue, queue->first)->added) {
        return false;
    }
    *loss = *loss_queue_at(queue, queue->first);
    loss_queue_drop(queue, queue->first + 1);
    return true;
}

void loss_queue_drop(struct loss_queue *queue, uint64_t until)
{
    until = MIN(until, loss_queue_end(queue));
    if (until <= queue->first) {
        return;
    }
    queue->head += until - queue->first;
    queue->first = until;
    size_t left = queue->losses.count - queue->head;
    if (queue->head >= left) {
        memmove(queue->losses.items, loss_queue_at(queue, until), left * sizeof(struct loss));
        queue->losses.count = left;
        queue->head = 0;
    }
}

void loss_queue_close(struct loss_queue *queue)
{
    free(queue->losses.items);
    *queue = (struct loss_queue){0};
}

Sounder__Losses *loss_queue_write(const struct loss_queue *queue, uint64_t until,
                                  struct loss_message *out)
{
    size_t count = MIN(MAX(until, queue->first) - queue->first, LOSSES_PER_MESSAGE);
    for (size_t i = 0; i < count; i++) {
        out->examples[i] = loss_queue_at(queue, queue->first + i)->examples;
        out->sums[i] = loss_queue_at(queue, queue->first + i)->sum;
        out->bad_lines[i] = loss_queue_at(queue, queue->first + i)->bad_lines;
    }
    sounder__losses__init(&out->message);
    out->message.first = queue->first;
    out->message.n_examples = count;
    out->message.examples = out->examples;
    out->message.n_sums = count;
    out->message.sums = out->sums;
    out->message.n_bad_lines = count;
    out->message.bad_lines = out->bad_lines;
    return &out->message;
}

bool loss_queue_read(struct loss_queue *queue, const Sounder__Losses *message, uint64_t *received,
                     struct error *error)
{
    if (!message) {
        return true;
    }
    if (message->n_examples != message->n_sums || message->n_bad_lines != message->n_sums ||
        message->first > *received) {
        return FAIL(error, STATUS_INVALID, "the losses are malformed, or leave a gap");
    }
    for (size_t i = *received - message->first;
         i < message->n_sums && *received - queue->first < LOSS_QUEUE_MAX; i++) {
        struct loss loss = {.examples = message->examples[i],
                            .sum = message->sums[i],
                            .bad_lines = message->bad_lines[i]};
        TRY(loss_queue_add(queue, *received, loss, error));
        ++*received;
    }
    return true;
}
