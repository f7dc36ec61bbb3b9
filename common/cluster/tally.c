#include "common/cluster/tally.h"

bool tally_add_batch(struct tally *tally, uint64_t number, struct loss loss, struct error *error)
{
    bool ok = loss_queue_add(&tally->batches, number, loss, error);
    tally->finished = loss_queue_first_gap(&tally->batches, tally->finished);
    return ok;
}

bool tally_permits(const struct tally *tally, uint64_t number)
{
    return (number < tally->slowest || number - tally->slowest < tally->max_staleness) &&
           number - tally->batches.first < LOSS_QUEUE_MAX;
}

bool tally_is_settled(const struct tally *tally)
{
    return tally->batches.first == tally->finished;
}

Sounder__Tally *tally_write(const struct tally *tally, struct tally_message *out)
{
    sounder__tally__init(&out->message);
    out->message.finished = tally->finished;
    out->message.batches = loss_queue_write(&tally->batches, tally->finished, &out->batches);
    out->message.steps_received = tally->steps_received;
    out->message.bounded = tally->max_staleness != UINT64_MAX;
    return &out->message;
}

bool tally_read(struct tally *tally, const Sounder__Standing *standing, bool *moved,
                struct error *error)
{
    uint64_t before = tally->batches.first + tally->steps_received;
    tally->slowest = standing->slowest;
    tally->slowest_trainer = standing->slowest_trainer;
    loss_queue_drop(&tally->batches, MIN(standing->batches_received, tally->finished));
    bool ok = loss_queue_read(&tally->steps, standing->steps, &tally->steps_received, error);
    *moved = tally->batches.first + tally->steps_received != before;
    return ok;
}

void tally_close(struct tally *tally)
{
    loss_queue_close(&tally->batches);
    loss_queue_close(&tally->steps);
}
