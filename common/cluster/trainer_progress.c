#include "common/cluster/trainer_progress.h"

#include <assert.h>

#include "common/cluster/position_wire.h"

void trainer_progress_open(struct trainer_progress *progress, struct range slices,
                           const struct position *start, uint64_t first)
{
    offset_tracker_init(&progress->offsets, slices, start, first);
    progress->batches.first = first;
    progress->finished = first;
    progress->logged = start->steps;
    progress->steps.first = start->steps;
    progress->steps_received = start->steps;
    progress->steps_logged = start->steps;
}

void trainer_progress_close(struct trainer_progress *progress)
{
    offset_tracker_close(&progress->offsets);
    loss_queue_close(&progress->batches);
    loss_queue_close(&progress->steps);
}

bool trainer_progress_add_batch(struct trainer_progress *progress, uint64_t number,
                                struct loss loss, struct error *error)
{
    assert(number >= progress->batches.first);
    TRY(loss_queue_add(&progress->batches, number, loss, error));
    progress->finished = loss_queue_first_gap(&progress->batches, progress->finished);
    return true;
}

static bool exceeds_max_staleness(const struct trainer_progress *progress, uint64_t number)
{
    return number >= progress->slowest && number - progress->slowest >= progress->max_staleness;
}

/* A batch that a later one has overtaken is never held, or the trainer could not come to rest. */
bool trainer_progress_may_begin(const struct trainer_progress *progress, uint64_t number)
{
    if (number < progress->offsets.begun) {
        return true;
    }
    bool pausing = progress->pause || progress->pause_wanted;
    return !pausing && !exceeds_max_staleness(progress, number) &&
           number < progress->logged + LOSS_QUEUE_MAX;
}

bool trainer_progress_is_too_far_ahead(const struct trainer_progress *progress, uint64_t number)
{
    assert(progress->permit_terms.batches <= progress->max_staleness);
    return exceeds_max_staleness(progress, number + progress->permit_terms.batches - 1);
}

bool trainer_progress_ask_permit(struct trainer_progress *progress, uint64_t number)
{
    if (!trainer_progress_needs_permits(progress) || number < progress->granted) {
        return true;
    }
    if (!trainer_progress_is_too_far_ahead(progress, number)) {
        progress->wanted = MAX(progress->wanted, number + 1);
    }
    return false;
}

bool trainer_progress_is_delivered(const struct trainer_progress *progress)
{
    return progress->batches.first == progress->finished;
}

Sounder__Tally *trainer_progress_write(const struct trainer_progress *progress,
                                       struct trainer_progress_message *out)
{
    const struct offset_tracker *offsets = &progress->offsets;
    size_t slices = offsets->slices.end - offsets->slices.begin;
    Sounder__Tally *message = &out->message;
    sounder__tally__init(message);
    message->trainer = progress->trainer;
    message->incarnation = progress->incarnation;
    message->assignment = progress->assignment;
    message->bounded = progress->max_staleness != UINT64_MAX;
    message->begun = offsets->begun;
    message->finished = progress->finished;
    message->settled = offsets->settled;
    message->batches = loss_queue_write(&progress->batches, progress->finished, &out->batches);
    array_copy(out->offsets, 0, offsets->offsets, slices, sizeof(struct data_offset));
    message->first_slice = (uint32_t)offsets->slices.begin;
    message->marks = (uint64_t *)out->offsets;
    message->n_marks = slices * OFFSET_NUMBERS;
    message->steps_logged = progress->steps_logged;
    message->wanted = progress->wanted;
    message->permit_batches = progress->permit_terms.batches;
    message->pause_wanted = progress->pause_wanted;
    message->paused = offsets->settled == offsets->begun ? progress->pause : 0;
    return message;
}

bool trainer_progress_read(struct trainer_progress *progress, const Sounder__Standing *job,
                           bool *urgent, struct error *error)
{
    uint64_t delivered = progress->batches.first;
    loss_queue_drop(&progress->batches, MIN(job->batches_received, progress->finished));
    *urgent = job->pause && (job->pause != progress->pause || progress->batches.first != delivered);
    progress->slowest = job->slowest;
    progress->slowest_trainer = job->slowest_trainer;
    progress->pause = job->pause;
    progress->logged = job->logged;
    progress->granted = job->granted;
    progress->window = job->window;
    if (job->cut) {
        progress->cut_pause = job->pause;
        position_read(&progress->cut, job->cut);
    }
    return loss_queue_read(&progress->steps, job->steps, &progress->steps_received, error);
}
