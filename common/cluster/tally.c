#include "common/cluster/tally.h"

#include "common/cluster/position_wire.h"

void tally_open(struct tally *tally, struct range slices, const struct position *start,
                uint64_t first)
{
    bookmark_init(&tally->bookmark, slices, start, first);
    tally->batches.first = first;
    tally->finished = first;
    tally->logged = start->steps;
    tally->steps.first = start->steps;
    tally->steps_received = start->steps;
    tally->steps_logged = start->steps;
}

void tally_close(struct tally *tally)
{
    bookmark_close(&tally->bookmark);
    loss_queue_close(&tally->batches);
    loss_queue_close(&tally->steps);
}

bool tally_add_batch(struct tally *tally, uint64_t number, struct loss loss, struct error *error)
{
    bool ok = loss_queue_add(&tally->batches, number, loss, error);
    tally->finished = loss_queue_first_gap(&tally->batches, tally->finished);
    return ok;
}

/* A batch that a later one has overtaken is never held, or the trainer could not come to rest. */
bool tally_permits(const struct tally *tally, uint64_t number)
{
    return number < tally->bookmark.begun ||
           (!tally->pause && !tally->pause_wanted &&
            (number < tally->slowest || number - tally->slowest < tally->max_staleness) &&
            number < tally->logged + LOSS_QUEUE_MAX);
}

bool tally_is_delivered(const struct tally *tally)
{
    return tally->batches.first == tally->finished;
}

Sounder__Tally *tally_write(const struct tally *tally, struct tally_message *out)
{
    const struct bookmark *bookmark = &tally->bookmark;
    size_t slices = bookmark->slices.end - bookmark->slices.begin;
    Sounder__Tally *message = &out->message;
    sounder__tally__init(message);
    message->trainer = tally->trainer;
    message->incarnation = tally->incarnation;
    message->bounded = tally->max_staleness != UINT64_MAX;
    message->begun = bookmark->begun;
    message->finished = tally->finished;
    message->settled = bookmark->settled;
    message->batches = loss_queue_write(&tally->batches, tally->finished, &out->batches);
    array_copy(out->marks, 0, bookmark->marks, slices, sizeof(struct mark));
    message->first_slice = (uint32_t)bookmark->slices.begin;
    message->marks = (uint64_t *)out->marks;
    message->n_marks = slices * MARK_NUMBERS;
    message->steps_logged = tally->steps_logged;
    message->pause_wanted = tally->pause_wanted;
    message->paused = bookmark->settled == bookmark->begun ? tally->pause : 0;
    return message;
}

bool tally_read(struct tally *tally, const Sounder__Standing *standing, bool *urgent,
                struct error *error)
{
    uint64_t delivered = tally->batches.first;
    loss_queue_drop(&tally->batches, MIN(standing->batches_received, tally->finished));
    *urgent =
        standing->pause && (standing->pause != tally->pause || tally->batches.first != delivered);
    tally->slowest = standing->slowest;
    tally->slowest_trainer = standing->slowest_trainer;
    tally->pause = standing->pause;
    tally->logged = standing->logged;
    if (standing->cut) {
        tally->cut_pause = standing->pause;
        position_read(&tally->cut, standing->cut);
    }
    return loss_queue_read(&tally->steps, standing->steps, &tally->steps_received, error);
}
