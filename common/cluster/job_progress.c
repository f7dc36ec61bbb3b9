#include "common/cluster/job_progress.h"

#include <string.h>

void job_progress_open(struct job_progress *job_progress, uint32_t trainers,
                       const struct position *start)
{
    uint64_t steps = start->steps;
    job_progress->trainers = trainers;
    job_progress->steps.first = steps;
    job_progress->logged_examples = start->examples;
    job_progress->logged_bad_lines = start->bad_lines;
    job_progress->cut = *start;
    job_progress->cut.offset_count = start->slices;
    for (size_t slice = 0; slice < start->slices; slice++) {
        job_progress->cut.offsets[slice] = position_offset(start, slice);
    }
    for (uint32_t t = 0; t < trainers; t++) {
        job_progress->records[t] =
            (struct trainer_record){steps, steps, steps, steps, 0, false, false};
    }
    job_progress_refresh(job_progress);
}

void job_progress_close(struct job_progress *job_progress)
{
    loss_queue_close(&job_progress->steps);
}

static bool take_offsets(struct position *cut, const Sounder__Tally *progress, struct error *error)
{
    size_t count = progress->n_marks / OFFSET_NUMBERS;
    if (progress->first_slice + count > SLICES_MAX) {
        return FAIL(error, STATUS_INVALID, "the tally's slices are out of range");
    }
    for (size_t i = 0; i < count; i++) {
        struct data_offset *offset = &cut->offsets[progress->first_slice + i];
        cut->examples -= offset->examples;
        cut->bad_lines -= offset->bad_lines;
        memcpy(offset, progress->marks + i * OFFSET_NUMBERS, sizeof *offset);
        cut->examples += offset->examples;
        cut->bad_lines += offset->bad_lines;
    }
    cut->offset_count = MAX(cut->offset_count, progress->first_slice + count);
    return true;
}

bool job_progress_add_report(struct job_progress *job_progress, uint32_t trainer,
                             const Sounder__Tally *progress, struct error *error)
{
    struct trainer_record *record = &job_progress->records[trainer];
    job_progress->bounded = progress->bounded;
    for (struct loss step;
         trainer == 0 &&
         job_progress->steps.first < MIN(progress->steps_logged, job_progress->complete) &&
         loss_queue_pop(&job_progress->steps, &step);) {
        job_progress->logged_examples += step.examples;
        job_progress->logged_bad_lines += step.bad_lines;
        job_progress->cut.loss =
            step.examples ? step.sum / (double)step.examples : job_progress->cut.loss;
    }
    if (record->closed) {
        return true;
    }
    record->begun = MAX(record->begun, progress->begun);
    record->finished = MAX(record->finished, progress->finished);
    TRY(loss_queue_read(&job_progress->steps, progress->batches, &record->received, error));
    /* A batch that is settled is never trained on again, so its loss must be here first. */
    if (progress->settled < record->settled || progress->settled > record->received) {
        return true;
    }
    record->settled = progress->settled;
    record->paused = progress->paused ? progress->paused : record->paused;
    return take_offsets(&job_progress->cut, progress, error);
}

static uint64_t in_flight_count(const struct trainer_record *record)
{
    return record->begun - MIN(record->settled, record->begun);
}

void job_progress_replace(struct job_progress *job_progress, uint32_t trainer)
{
    struct trainer_record *record = &job_progress->records[trainer];
    job_progress->repeated_batches += in_flight_count(record);
    record->begun = record->settled;
    record->paused = 0;
    job_progress->pause_wanted = trainer == 0 ? 0 : job_progress->pause_wanted;
}

/* Returns whether the slowest trainers have moved. */
static bool rank_trainers(struct job_progress *job_progress)
{
    struct slow_trainer slowest[2] = {{UINT64_MAX, 0}, {UINT64_MAX, 0}};
    uint64_t fastest = 0;
    for (uint32_t t = 0; t < job_progress->trainers; t++) {
        const struct trainer_record *record = &job_progress->records[t];
        struct slow_trainer candidate = {record->finished, t};
        fastest = MAX(fastest, record->finished);
        for (size_t rank = 0; rank < 2 && !record->closed && !record->away; rank++) {
            if (candidate.finished < slowest[rank].finished) {
                SWAP(struct slow_trainer, candidate, slowest[rank]);
            }
        }
    }
    if (slowest[0].finished < fastest) {
        job_progress->staleness_max =
            MAX(job_progress->staleness_max, fastest - slowest[0].finished);
    }
    bool moved = slowest[0].finished != job_progress->slowest[0].finished ||
                 slowest[1].finished != job_progress->slowest[1].finished;
    memcpy(job_progress->slowest, slowest, sizeof slowest);
    return moved;
}

bool job_progress_refresh(struct job_progress *job_progress)
{
    uint64_t pause = job_progress->records[0].away ? 0 : job_progress->pause_wanted;
    bool at_rest = pause != 0;
    job_progress->complete = loss_queue_end(&job_progress->steps);
    job_progress->cut.steps = job_progress->complete;
    job_progress->cut.totals = (struct totals){0};
    for (uint32_t t = 0; t < job_progress->trainers; t++) {
        struct trainer_record *record = &job_progress->records[t];
        record->paused = pause == job_progress->pause ? record->paused : 0;
        if (!record->closed) {
            job_progress->complete = MIN(job_progress->complete, record->received);
            job_progress->cut.steps = MIN(job_progress->cut.steps, record->settled);
            job_progress->cut.totals.repeated_batches += in_flight_count(record);
            at_rest &= record->away || record->paused == pause;
        }
    }
    bool news = pause != job_progress->pause || at_rest != job_progress->at_rest;
    job_progress->pause = pause;
    job_progress->at_rest = at_rest;
    return (rank_trainers(job_progress) && job_progress->bounded) || news;
}

bool job_progress_is_delivered(const struct job_progress *job_progress)
{
    return job_progress->steps.first == loss_queue_end(&job_progress->steps);
}

Sounder__Standing *job_progress_write(const struct job_progress *job_progress, uint32_t trainer,
                                      struct job_progress_message *out)
{
    struct slow_trainer other = job_progress->slowest[job_progress->slowest[0].trainer == trainer];
    sounder__standing__init(&out->message);
    out->message.batches_received = job_progress->records[trainer].received;
    out->message.settled = job_progress->records[trainer].settled;
    out->message.slowest = other.finished;
    out->message.slowest_trainer = other.trainer;
    out->message.logged = job_progress->steps.first;
    out->message.pause = job_progress->pause;
    if (trainer == 0) {
        out->message.steps =
            loss_queue_write(&job_progress->steps, job_progress->complete, &out->steps);
        out->message.cut =
            job_progress->at_rest ? position_write(&job_progress->cut, &out->cut) : NULL;
    }
    return &out->message;
}

Sounder__Position *job_progress_write_start(const struct job_progress *job_progress,
                                            struct position_message *out)
{
    Sounder__Position *start = position_write(&job_progress->cut, out);
    start->steps = job_progress->steps.first;
    start->examples = job_progress->logged_examples;
    start->bad_lines = job_progress->logged_bad_lines;
    return start;
}
