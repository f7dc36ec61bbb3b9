/* No batch is lost, and no loss is logged twice, although reports come late, twice or out of order.
 * A report holds counts since the start of the job, never increments, so a repeat changes nothing.
 * Its data offsets are taken only once the losses of all the batches before them are here, since a
 * replacement will not train on those batches again. Batches that were begun and not settled are
 * trained on again, and counted as repeated. */
#include "common/cluster/job_progress.h"

#include <assert.h>
#include <string.h>

static void start_records(struct job_progress *progress, uint32_t trainers, uint64_t first)
{
    assert(trainers <= TRAINERS_MAX);
    progress->trainers = trainers;
    progress->staleness_control.trainers = trainers;
    for (uint32_t t = 0; t < trainers; t++) {
        progress->records[t] = (struct trainer_record){
            .begun = first, .finished = first, .received = first, .settled = first};
        staleness_control_reset(&progress->staleness_control, t, first);
    }
}

void job_progress_open(struct job_progress *progress, uint32_t trainers,
                       const struct position *start)
{
    assert(start->slices <= SLICES_MAX);
    progress->steps.first = start->steps;
    progress->logged_examples = start->examples;
    progress->logged_bad_lines = start->bad_lines;
    progress->cut = *start;
    progress->cut.offset_count = start->slices;
    for (size_t slice = 0; slice < start->slices; slice++) {
        progress->cut.offsets[slice] = position_offset(start, slice);
    }
    start_records(progress, trainers, start->steps);
    job_progress_refresh(progress, 0);
}

void job_progress_close(struct job_progress *progress)
{
    loss_queue_close(&progress->steps);
}

static bool take_offsets(struct position *cut, const Sounder__Tally *report, struct error *error)
{
    size_t count = report->n_marks / OFFSET_NUMBERS;
    if (report->first_slice + count > SLICES_MAX) {
        return FAIL(error, STATUS_INVALID, "the report's slices are out of range");
    }
    for (size_t i = 0; i < count; i++) {
        struct data_offset *offset = &cut->offsets[report->first_slice + i];
        cut->examples -= offset->examples;
        cut->bad_lines -= offset->bad_lines;
        memcpy(offset, report->marks + i * OFFSET_NUMBERS, sizeof *offset);
        cut->examples += offset->examples;
        cut->bad_lines += offset->bad_lines;
    }
    cut->offset_count = MAX(cut->offset_count, report->first_slice + count);
    return true;
}

/* Drops the steps that the chief has logged. */
static void drop_logged_steps(struct job_progress *progress, uint64_t logged)
{
    uint64_t until = MIN(logged, progress->complete);
    struct loss step;
    while (progress->steps.first < until && loss_queue_pop(&progress->steps, &step)) {
        progress->logged_examples += step.examples;
        progress->logged_bad_lines += step.bad_lines;
        progress->cut.loss = step.examples ? step.sum / (double)step.examples : progress->cut.loss;
    }
}

/* One batch is pushed as soon as it is computed, and is applied by the time that another trainer
 * has heard and pulled. Several go out later, and for them a round trip more is cheap. */
static void take_permit_request(struct permits *permits, const Sounder__Tally *report)
{
    uint64_t returned = report->permit_batches > 1 ? report->settled : report->finished;
    permits->wanted = MAX(permits->wanted, report->wanted);
    permits->returned = MAX(permits->returned, returned);
    permits->batches = MIN(MAX(report->permit_batches, 1), UINT32_MAX);
}

bool job_progress_add_report(struct job_progress *progress, uint32_t trainer,
                             const Sounder__Tally *report, struct error *error)
{
    assert(trainer < progress->trainers);
    struct trainer_record *record = &progress->records[trainer];
    progress->bounded = report->bounded;
    if (trainer == 0) {
        drop_logged_steps(progress, report->steps_logged);
    }
    if (record->closed) {
        return true;
    }
    take_permit_request(&progress->staleness_control.permits[trainer], report);
    record->begun = MAX(record->begun, report->begun);
    record->finished = MAX(record->finished, report->finished);
    TRY(loss_queue_read(&progress->steps, report->batches, &record->received, error));
    /* A batch that is settled is never trained on again, so its loss must be here first. */
    if (report->settled < record->settled || report->settled > record->received) {
        return true;
    }
    record->settled = report->settled;
    record->paused = report->paused ? report->paused : record->paused;
    return take_offsets(&progress->cut, report, error);
}

static uint64_t in_flight_count(const struct trainer_record *record)
{
    return record->begun - MIN(record->settled, record->begun);
}

void job_progress_replace(struct job_progress *progress, uint32_t trainer)
{
    assert(trainer < progress->trainers);
    struct trainer_record *record = &progress->records[trainer];
    progress->repeated_batches += in_flight_count(record);
    record->begun = record->settled;
    record->paused = 0;
    staleness_control_reset(&progress->staleness_control, trainer, record->settled);
    progress->pause_wanted = trainer == 0 ? 0 : progress->pause_wanted;
}

/* Takes as much of *excess as it can off *count. */
static void take_back(uint64_t *count, uint64_t *excess)
{
    uint64_t taken = MIN(*count, *excess);
    *count -= taken;
    *excess -= taken;
}

/* Batches that were reported and never settled will be reported again, under other numbers. */
static void uncount_unsettled(struct job_progress *progress)
{
    struct loss_queue *steps = &progress->steps;
    uint64_t examples = progress->logged_examples;
    uint64_t bad_lines = progress->logged_bad_lines;
    for (uint64_t step = steps->first; step < loss_queue_end(steps); step++) {
        examples += loss_queue_at(steps, step)->examples;
        bad_lines += loss_queue_at(steps, step)->bad_lines;
    }
    examples -= MIN(examples, progress->cut.examples);
    bad_lines -= MIN(bad_lines, progress->cut.bad_lines);

    take_back(&progress->logged_examples, &examples);
    take_back(&progress->logged_bad_lines, &bad_lines);
    for (uint64_t step = steps->first; step < loss_queue_end(steps); step++) {
        struct loss *loss = loss_queue_at(steps, step);
        double mean = loss->examples ? loss->sum / (double)loss->examples : 0;
        take_back(&loss->examples, &examples);
        take_back(&loss->bad_lines, &bad_lines);
        loss->sum = mean * (double)loss->examples;
    }
}

void job_progress_reassign(struct job_progress *progress, uint32_t trainers)
{
    for (uint32_t t = 0; t < progress->trainers; t++) {
        progress->repeated_batches += in_flight_count(&progress->records[t]);
    }
    uncount_unsettled(progress);
    start_records(progress, trainers, loss_queue_end(&progress->steps));
    progress->pause_wanted = 0;
}

static uint64_t choose_pause(const struct job_progress *progress)
{
    uint64_t chiefs = progress->records[0].away ? 0 : progress->pause_wanted;
    bool chiefs_is_on = chiefs && chiefs == progress->pause;
    return progress->handover && !chiefs_is_on ? progress->handover : chiefs;
}

/* Returns whether the slowest trainers have moved. */
static bool find_slowest(struct job_progress *progress)
{
    struct slow_trainer slowest[2] = {{UINT64_MAX, 0}, {UINT64_MAX, 0}};
    uint64_t fastest = 0;
    for (uint32_t t = 0; t < progress->trainers; t++) {
        const struct trainer_record *record = &progress->records[t];
        struct slow_trainer candidate = {record->finished, t};
        fastest = MAX(fastest, record->finished);
        for (size_t rank = 0; rank < 2 && !record->closed && !record->away; rank++) {
            if (candidate.finished < slowest[rank].finished) {
                SWAP(struct slow_trainer, candidate, slowest[rank]);
            }
        }
    }
    if (slowest[0].finished < fastest) {
        progress->staleness_max = MAX(progress->staleness_max, fastest - slowest[0].finished);
    }
    bool moved = slowest[0].finished != progress->slowest[0].finished ||
                 slowest[1].finished != progress->slowest[1].finished;
    memcpy(progress->slowest, slowest, sizeof slowest);
    return moved;
}

static void grant_permits(struct job_progress *progress, uint64_t now_ms)
{
    struct staleness_control *control = &progress->staleness_control;
    uint64_t batches = progress->cut.earlier_steps;
    for (uint32_t t = 0; t < progress->trainers; t++) {
        const struct trainer_record *record = &progress->records[t];
        control->permits[t].absent = record->closed || record->away;
        batches += control->permits[t].returned;
    }
    control->window = MAX(control->window, staleness_window(batches));
    staleness_control_grant(control, progress->pause != 0, now_ms);
}

bool job_progress_refresh(struct job_progress *progress, uint64_t now_ms)
{
    uint64_t pause = choose_pause(progress);
    bool at_rest = pause != 0;
    progress->complete = loss_queue_end(&progress->steps);
    progress->cut.steps = progress->complete;
    progress->cut.totals = (struct totals){0};
    for (uint32_t t = 0; t < progress->trainers; t++) {
        struct trainer_record *record = &progress->records[t];
        record->paused = pause == progress->pause ? record->paused : 0;
        if (!record->closed) {
            progress->complete = MIN(progress->complete, record->received);
            progress->cut.steps = MIN(progress->cut.steps, record->settled);
            progress->cut.totals.repeated_batches += in_flight_count(record);
            at_rest &= record->away || record->paused == pause;
        }
    }
    bool news = pause != progress->pause || at_rest != progress->at_rest;
    progress->pause = pause;
    progress->at_rest = at_rest;
    grant_permits(progress, now_ms);
    return (find_slowest(progress) && progress->bounded) || news;
}

bool job_progress_is_delivered(const struct job_progress *progress)
{
    return progress->steps.first == loss_queue_end(&progress->steps);
}

Sounder__Standing *job_progress_write(const struct job_progress *progress, uint32_t trainer,
                                      struct job_progress_message *out)
{
    struct slow_trainer other = progress->slowest[progress->slowest[0].trainer == trainer];
    sounder__standing__init(&out->message);
    out->message.batches_received = progress->records[trainer].received;
    out->message.settled = progress->records[trainer].settled;
    out->message.slowest = other.finished;
    out->message.slowest_trainer = other.trainer;
    out->message.logged = progress->steps.first;
    out->message.pause = progress->pause;
    out->message.granted = job_progress_granted(progress, trainer);
    out->message.window = progress->staleness_control.window;
    if (trainer == 0) {
        out->message.steps = loss_queue_write(&progress->steps, progress->complete, &out->steps);
        out->message.cut = progress->at_rest ? position_write(&progress->cut, &out->cut) : NULL;
    }
    return &out->message;
}

Sounder__Position *job_progress_write_start(const struct job_progress *progress,
                                            struct position_message *out)
{
    Sounder__Position *start = position_write(&progress->cut, out);
    start->steps = progress->steps.first;
    start->examples = progress->logged_examples;
    start->bad_lines = progress->logged_bad_lines;
    return start;
}
