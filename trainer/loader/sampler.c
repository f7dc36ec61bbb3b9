/* A slice has the same batches on any trainer, and a round fixes how many of its examples have
 * gone before. So a resumed slice asks for the window that has its next example, and passes over
 * the start of that one only. Each window that is begun leaves a seek point in the files' log.
 *
 * Dealing is serial, so it touches no example where it can help it: a batch borrows a stretch of
 * its slice's window. Only one that uses the window up is copied, as the next is read into its
 * memory. */
#include "trainer/loader/sampler.h"

#include <assert.h>

#include "common/base/thread.h"
#include "trainer/loader/window_reader.h"

enum {
    PREFETCH_RECORDS = 4,
    CACHE_LINE_BYTES = 64
};

struct slice_stream {
    uint32_t slice;
    struct data_offset start; /* its batches before this are passed over */
    struct window window;
    size_t used;      /* of the window */
    size_t skipped;   /* of the next window: what was used of it before the start */
    size_t borrowers; /* batches that point into it; the sampler's monitor guards this */
};

struct sampler {
    struct data_plan plan;
    struct window_reader *reader;
    size_t stream_count;
    struct slice_stream *streams;
    uint64_t *first_windows; /* of each, in this epoch */
    struct monitor monitor;

    uint64_t epoch;
    bool in_epoch;
    uint64_t round;
    size_t next_stream;
    bool all_ended; /* so far in this round */
    uint64_t batches;
    bool has_data;
};

struct span record_batch_text(const struct record_batch *batch, size_t i)
{
    if (i + 2 * (size_t)PREFETCH_RECORDS < batch->count) {
        __builtin_prefetch(record_batch_at(batch, i + 2 * (size_t)PREFETCH_RECORDS));
        struct span soon = records_text(batch->from, record_batch_at(batch, i + PREFETCH_RECORDS));
        /* As many for every line of about one length, so that the loop's end is guessed right. */
        for (size_t at = 0; at <= (soon.length | 255); at += CACHE_LINE_BYTES) {
            __builtin_prefetch(soon.bytes + MIN(at, soon.length));
        }
        __builtin_prefetch(soon.bytes + soon.length);
    }
    return records_text(batch->from, record_batch_at(batch, i));
}

struct sampler *sampler_create(const struct data_plan *plan, const struct deadline *deadline,
                               struct error *error)
{
    assert(plan->own.begin < plan->own.end && plan->own.end <= plan->slices);
    struct sampler *sampler = allocate(1, sizeof *sampler, error);
    if (!sampler) {
        return NULL;
    }
    size_t stream_count = plan->own.end - plan->own.begin;
    *sampler =
        (struct sampler){.plan = *plan,
                         .streams = allocate(stream_count, sizeof(struct slice_stream), error),
                         .first_windows = allocate(stream_count, sizeof(uint64_t), error),
                         .monitor = MONITOR_INIT,
                         .epoch = plan->epochs};
    sampler->reader = window_reader_create(&sampler->plan, deadline, error);
    if (!sampler->streams || !sampler->first_windows || !sampler->reader) {
        sampler_destroy(sampler);
        return NULL;
    }
    sampler->stream_count = stream_count;
    for (size_t i = 0; i < stream_count; i++) {
        struct slice_stream *stream = &sampler->streams[i];
        stream->slice = (uint32_t)(plan->own.begin + i);
        if (plan->start) {
            stream->start = position_offset(plan->start, stream->slice);
        }
        sampler->epoch = MIN(sampler->epoch, stream->start.epoch);
        sampler->has_data |= stream->start.examples > 0;
    }
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler) {
        return;
    }
    window_reader_destroy(sampler->reader);
    for (size_t i = 0; i < sampler->stream_count; i++) {
        window_close(&sampler->streams[i].window);
    }
    free(sampler->streams);
    free(sampler->first_windows);
    free(sampler);
}

bool sampler_read_ahead(struct sampler *sampler, size_t threads, struct error *error)
{
    return window_reader_start_threads(sampler->reader, threads, error);
}

bool sampler_is_done(const struct sampler *sampler)
{
    uint64_t most = sampler->plan.own_batches;
    bool has_no_data = !sampler->has_data && !sampler->in_epoch &&
                       !window_reader_has_untried_files(sampler->reader);
    return sampler->epoch == sampler->plan.epochs ||
           (most && (sampler->batches == most || has_no_data));
}

/* A round is the next batch_size examples. With 4 slices, slice 1 supplies examples 1, 5, 9 and so
 * on, for as long as it has any. */
static uint64_t examples_before(const struct sampler *sampler, uint32_t slice, uint64_t round)
{
    uint64_t slices = sampler->plan.slices;
    return (round * sampler->plan.batch_size + slices - 1 - slice) / slices;
}

/* Only a reader that has a start can be resumed, and none that reads a pipe. */
static bool leave_seek_point(const struct sampler *sampler, const struct slice_stream *stream,
                             uint64_t spent_bytes, struct error *error)
{
    const struct data_plan *plan = &sampler->plan;
    struct seek_point seek_point = stream->window.start;
    if (seek_point.window == 0 || !plan->start || !plan->files->log || plan->files->pipe) {
        return true;
    }
    uint64_t earlier = seek_point.window * window_reader_window_size(sampler->reader);
    uint64_t last_earlier = (earlier - 1) * plan->slices + stream->slice; /* among all slices' */
    seek_point.round = last_earlier / plan->batch_size + 1;
    return read_log_add_seek_point(plan->files->log, &seek_point, spent_bytes, error);
}

static bool next_window(struct sampler *sampler, struct slice_stream *stream, struct error *error)
{
    monitor_enter(&sampler->monitor);
    while (stream->borrowers > 0) {
        monitor_wait(&sampler->monitor);
    }
    monitor_leave(&sampler->monitor);
    uint64_t spent_bytes = stream->window.records.text.count;
    TRY(window_reader_next(sampler->reader, stream->slice, &stream->window, error));
    stream->used = MIN(stream->skipped, stream->window.order.count);
    stream->skipped = 0;
    sampler->has_data |= stream->window.order.count > 0;
    return leave_seek_point(sampler, stream, spent_bytes, error);
}

/* Afterwards the stream has a record to take, or has none left in this epoch. */
static bool refill(struct sampler *sampler, struct slice_stream *stream, struct error *error)
{
    while (stream->used == stream->window.order.count) {
        TRY(next_window(sampler, stream, error));
        if (stream->window.order.count == 0) {
            break;
        }
    }
    return true;
}

static struct record_batch next_in_window(const struct slice_stream *stream, size_t count)
{
    return (struct record_batch){.count = count,
                                 .from = &stream->window.records,
                                 .order = stream->window.order.items + stream->used};
}

static void lend(struct sampler *sampler, struct slice_stream *stream, struct record_batch taken,
                 struct record_batch *batch)
{
    taken.copies = batch->copies;
    taken.lender = stream;
    *batch = taken;
    monitor_enter(&sampler->monitor);
    stream->borrowers++;
    monitor_leave(&sampler->monitor);
}

void sampler_give_back(struct sampler *sampler, struct record_batch *batch)
{
    if (batch->lender) {
        monitor_enter(&sampler->monitor);
        batch->lender->borrowers--;
        batch->lender = NULL;
        monitor_notify_and_leave(&sampler->monitor);
    }
}

static bool copy(struct record_batch taken, struct record_batch *batch, struct error *error)
{
    for (size_t i = 0; i < taken.count; i++) {
        const char *text = record_batch_text(&taken, i).bytes;
        TRY(records_add(&batch->copies, *record_batch_at(&taken, i), text, error));
    }
    batch->count += taken.count;
    return true;
}

/* With no `batch`, passes over the records. */
static bool fill_batch(struct sampler *sampler, struct slice_stream *stream,
                       struct record_batch *batch, struct error *error)
{
    TRY(refill(sampler, stream, error));
    size_t left = examples_before(sampler, stream->slice, sampler->round + 1) -
                  examples_before(sampler, stream->slice, sampler->round);
    while (left > 0 && stream->window.order.count > 0) {
        size_t unused = stream->window.order.count - stream->used;
        struct record_batch taken = next_in_window(stream, MIN(left, unused));
        if (batch && batch->count == 0 && left < unused) {
            lend(sampler, stream, taken, batch);
        } else if (batch) {
            TRY(copy(taken, batch, error));
        }
        stream->used += taken.count;
        left -= taken.count;
        TRY(refill(sampler, stream, error));
    }
    return true;
}

static double progress_of(const struct slice_stream *stream)
{
    const struct window *window = &stream->window;
    uint64_t used = window->earlier_examples + stream->used;
    return used + window->order.count > 0 ? window->example_share * (double)used : 1;
}

static bool is_before_start(const struct sampler *sampler, const struct slice_stream *stream)
{
    return offset_is_before((struct data_offset){.epoch = sampler->epoch, .round = sampler->round},
                            stream->start);
}

static void move_on(struct sampler *sampler, bool end_of_epoch)
{
    sampler->all_ended = end_of_epoch && (sampler->next_stream == 0 || sampler->all_ended);
    if (++sampler->next_stream == sampler->stream_count) {
        sampler->next_stream = 0;
        sampler->round++;

        sampler->in_epoch = !sampler->all_ended;
        sampler->epoch += sampler->all_ended;
    }
}

/* The epoch begins at the first round that a stream has not had. Outside sync mode the others
 * give empty batches until their own starts, and read nothing. */
static bool begin_epoch(struct sampler *sampler, struct error *error)
{
    size_t window_size = window_reader_window_size(sampler->reader);
    sampler->round = UINT64_MAX;
    for (size_t i = 0; i < sampler->stream_count; i++) {
        struct slice_stream *stream = &sampler->streams[i];
        if (stream->start.epoch > sampler->epoch) {
            sampler->first_windows[i] = NO_WINDOW;
            continue;
        }
        uint64_t round = stream->start.epoch == sampler->epoch ? stream->start.round : 0;
        uint64_t earlier = examples_before(sampler, stream->slice, round);
        sampler->first_windows[i] = earlier / window_size;
        stream->skipped = earlier % window_size;
        sampler->round = MIN(sampler->round, round);
    }
    sampler->in_epoch = true;
    return window_reader_begin_epoch(sampler->reader, sampler->epoch, sampler->first_windows,
                                     error);
}

bool sampler_next(struct sampler *sampler, struct record_batch *batch, struct batch_place *place,
                  struct error *error)
{
    struct slice_stream *stream = &sampler->streams[sampler->next_stream];
    assert(!batch->lender);
    records_clear(&batch->copies);
    *batch = (struct record_batch){.from = &batch->copies, .copies = batch->copies};
    if (!sampler->in_epoch) {
        TRY(begin_epoch(sampler, error));
    }
    struct shard share = sampler->plan.share;
    bool is_others = sampler->round % MAX(share.count, 1) != share.index;
    bool waits = is_before_start(sampler, stream);
    TRY(waits || fill_batch(sampler, stream, is_others ? NULL : batch, error));
    *place = (struct batch_place){.slice = stream->slice,
                                  .number = sampler->batches,
                                  .end_of_epoch = waits ? stream->start.epoch > sampler->epoch
                                                        : stream->window.order.count == 0,
                                  .epoch = sampler->epoch,
                                  .round = sampler->round,
                                  .progress = progress_of(stream)};
    sampler->batches += batch->count > 0;
    move_on(sampler, place->end_of_epoch);
    return read_log_publish(sampler->plan.files->log, !sampler->in_epoch, error);
}

bool sampler_count(struct data_plan plan, uint64_t most, const struct deadline *deadline,
                   struct batch_counts *counts, struct error *error)
{
    plan.epochs = 1;
    plan.start = NULL;
    plan.own_batches = 0;
    struct sampler *sampler = sampler_create(&plan, deadline, error);
    struct record_batch batch = {0};
    bool ok = sampler != NULL;
    *counts = (struct batch_counts){0};
    while (ok && !sampler_is_done(sampler) && sampler->round < most) {
        struct batch_place place;
        ok = deadline_check_abandoned(deadline, error) &&
             sampler_next(sampler, &batch, &place, error);
        sampler_give_back(sampler, &batch);
        if (ok && batch.count > 0) {
            *counts = (struct batch_counts){place.round + 1, counts->batches + 1};
        }
    }
    records_close(&batch.copies);
    sampler_destroy(sampler);
    return ok;
}
