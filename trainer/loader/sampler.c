/* Which examples a slice gets, and in what order, follows from the plan alone: every shuffle is
 * seeded by (seed, epoch, slice, window). So a slice has the same batches on any trainer, and a
 * resumed job finds its place by replaying the reads without parsing them.
 *
 * Each slice has a stream: a shuffled window of records that is being used, and those waiting
 * behind it. Streams that share files share one scanner, which runs only when some stream needs its
 * next window. All streams are used at one pace, so about one window waits in each. */
#include "trainer/loader/sampler.h"

#include <assert.h>

#include "common/base/random.h"

/* Slices get whole files only if that leaves the slices with similar shares. */
enum {
    FILES_PER_SLICE_MIN = 8,
    PREFETCH_RECORDS = 8,
    CACHE_LINE_BYTES = 64
};

struct slice_stream {
    uint32_t slice;
    struct data_offset start; /* its batches before this are passed over */
    struct scanner *scanner;  /* its own, or the first stream's if they share the files */
    struct scanner own_scanner;
    struct records window;
    struct indexes order;
    size_t used; /* of `order` */
    uint64_t windows;
    struct records waiting;
};

struct sampler {
    struct data_plan plan;
    size_t window_records;
    /* The data is split so many ways, and the first stream takes way number `first_way`. */
    size_t split_ways;
    size_t first_way;
    bool whole_files;

    size_t stream_count;
    struct slice_stream *streams;
    struct indexes file_order;
    struct dialect *dialects;
    struct example scratch;
    uint64_t examples_assigned; /* by SPLIT_EXAMPLE, in this epoch */

    uint64_t epoch;
    bool in_epoch;
    uint64_t round;
    size_t next_stream;
    bool all_ended; /* so far in this round */
    uint64_t batches;
    bool has_data;
    bool *files_tried; /* by this trainer, in any epoch */
    size_t untried_files;
};

struct sampler *sampler_create(const struct data_plan *plan, const struct deadline *deadline,
                               struct error *error)
{
    assert(plan->own.begin < plan->own.end && plan->own.end <= plan->slices);
    struct sampler *sampler = allocate(1, sizeof *sampler, error);
    if (!sampler) {
        return NULL;
    }
    size_t stream_count = plan->own.end - plan->own.begin;
    size_t split_ways = plan->split == SPLIT_NONE ? stream_count : plan->slices;
    size_t files = plan->files->paths.count;
    *sampler = (struct sampler){
        .plan = *plan,
        .epoch = plan->epochs,
        .window_records =
            roundup(MAX(plan->shuffle_window / plan->slices, 1), (size_t)CHUNK_RECORDS),
        .split_ways = split_ways,
        .first_way = plan->split == SPLIT_NONE ? 0 : plan->own.begin,
        .whole_files = plan->split != SPLIT_EXAMPLE &&
                       (files % split_ways == 0 || files >= FILES_PER_SLICE_MIN * split_ways),
        .dialects = allocate(files, sizeof(struct dialect), error),
        .files_tried = allocate(files, sizeof(bool), error),
        .untried_files = files,
        .streams = allocate(stream_count, sizeof(struct slice_stream), error)};
    if (!sampler->dialects || !sampler->files_tried || !sampler->streams ||
        !ARRAY_RESIZE(&sampler->file_order, files, error)) {
        sampler_destroy(sampler);
        return NULL;
    }
    sampler->stream_count = stream_count;
    for (size_t i = 0; i < stream_count; i++) {
        struct slice_stream *stream = &sampler->streams[i];
        stream->own_scanner = (struct scanner){.files = plan->files,
                                               .features = plan->features,
                                               .deadline = deadline,
                                               .purpose = plan->purpose,
                                               .tolerant = bad_lines_are_allowed(plan->bad_lines),
                                               .dialects = sampler->dialects};
        stream->scanner = &sampler->streams[sampler->whole_files ? i : 0].own_scanner;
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
    for (size_t i = 0; i < sampler->stream_count; i++) {
        records_close(&sampler->streams[i].window);
        records_close(&sampler->streams[i].waiting);
        free(sampler->streams[i].order.items);
        scanner_close(&sampler->streams[i].own_scanner);
    }
    for (size_t file = 0; sampler->dialects && file < sampler->plan.files->paths.count; file++) {
        dialect_close(&sampler->dialects[file]);
    }
    free(sampler->streams);
    free(sampler->dialects);
    free(sampler->files_tried);
    free(sampler->file_order.items);
    example_close(&sampler->scratch);
    free(sampler);
}

bool sampler_is_done(const struct sampler *sampler)
{
    uint64_t most = sampler->plan.own_batches;
    bool has_no_data = !sampler->has_data && !sampler->in_epoch && sampler->untried_files == 0;
    return sampler->epoch == sampler->plan.epochs ||
           (most && (sampler->batches == most || has_no_data));
}

/* Numbers `order` from 0, and shuffles it by (seed, epoch, stream, window) if the plan says so. */
static void arrange(const struct sampler *sampler, struct indexes *order, uint64_t stream_id,
                    uint64_t window)
{
    if (sampler->plan.shuffle_window) {
        uint64_t seed = random_at(random_at(sampler->plan.seed, sampler->epoch), stream_id);
        random_permutation(&(struct random){random_at(seed, window), 0}, order->items,
                           (uint32_t)order->count);
        return;
    }
    for (uint32_t i = 0; i < order->count; i++) {
        order->items[i] = i;
    }
}

static bool begin_epoch(struct sampler *sampler, struct error *error)
{
    arrange(sampler, &sampler->file_order, SLICES_MAX, 0);
    size_t stride = sampler->whole_files ? sampler->split_ways : 1;
    for (size_t i = 0; i < (sampler->whole_files ? sampler->stream_count : 1); i++) {
        struct scanner *scanner = sampler->streams[i].scanner;
        scanner->order.count = 0;
        for (size_t f = (sampler->first_way + i) % stride; f < sampler->file_order.count;
             f += stride) {
            uint32_t file = sampler->file_order.items[f];
            sampler->untried_files -= sampler->untried_files && !sampler->files_tried[file];
            sampler->files_tried[file] = true;
            TRY(ARRAY_PUSH(&scanner->order, file, error));
        }
        scanner_rewind(scanner);
    }
    for (size_t i = 0; i < sampler->stream_count; i++) {
        sampler->streams[i].windows = 0;
    }
    if (!sampler->plan.shuffle_window) {
        sampler->untried_files = 0; /* no later epoch gives this trainer another */
    }
    sampler->round = 0;
    sampler->examples_assigned = 0;
    sampler->in_epoch = true;
    return true;
}

/* The stream that the scanner's latest record belongs to, or NULL if it is another trainer's. */
static struct slice_stream *owner(struct sampler *sampler, struct slice_stream *reader)
{
    if (sampler->whole_files) {
        return reader;
    }
    uint64_t number = sampler->plan.split == SPLIT_EXAMPLE
                          ? sampler->examples_assigned++
                          : (reader->scanner->position - 1) / CHUNK_RECORDS;
    size_t stream = number % sampler->split_ways - sampler->first_way;
    return stream < sampler->stream_count ? &sampler->streams[stream] : NULL;
}

/* Only the records that the draw would drop are parsed for their label. */
static bool is_sampled_out(struct sampler *sampler, const struct slice_stream *reader,
                           struct record record, const char *text)
{
    if (sampler->plan.dropped_share == 0) {
        return false;
    }
    uint64_t seed = random_at(random_at(~sampler->plan.seed, sampler->epoch),
                              sampler->whole_files ? reader->slice : 0);
    return random_unit(&(struct random){seed, reader->scanner->position}) <
               sampler->plan.dropped_share &&
           format_is_negative((struct span){text, record.length}, record.dialect,
                              &sampler->scratch);
}

static bool scan_window(struct sampler *sampler, struct slice_stream *stream, struct error *error)
{
    while (stream->waiting.list.count < sampler->window_records) {
        struct record record;
        const char *text;
        TRY(scanner_next(stream->scanner, &record, &text, error));
        if (!text) {
            break;
        }
        /* Where each record that is kept goes to the next slice, every trainer must sample all. */
        bool by_example = sampler->plan.split == SPLIT_EXAMPLE;
        if (by_example && is_sampled_out(sampler, stream, record, text)) {
            continue;
        }
        struct slice_stream *to = owner(sampler, stream);
        if (to && (by_example || !is_sampled_out(sampler, stream, record, text))) {
            TRY(records_add(&to->waiting, record, text, error));
        }
    }
    return true;
}

/* Afterwards the stream has a record to take, or has none left in this epoch. */
static bool refill(struct sampler *sampler, struct slice_stream *stream, struct error *error)
{
    if (stream->used < stream->order.count) {
        return true;
    }
    /* Reading into the spent window's memory keeps a stream with its own files to one window. */
    if (stream->waiting.list.count == 0) {
        records_clear(&stream->window);
        SWAP(struct records, stream->window, stream->waiting);
    }
    TRY(scan_window(sampler, stream, error));
    SWAP(struct records, stream->window, stream->waiting);
    records_clear(&stream->waiting);
    const struct records *window = &stream->window;
    for (size_t i = sampler->window_records; i < window->list.count; i++) {
        const struct record *surplus = &window->list.items[i];
        TRY(records_add(&stream->waiting, *surplus, records_text(window, surplus).bytes, error));
    }
    TRY(ARRAY_RESIZE(&stream->order, MIN(window->list.count, sampler->window_records), error));
    arrange(sampler, &stream->order, stream->slice, stream->windows++);
    stream->used = 0;
    return true;
}

static bool copy_next_record(struct slice_stream *stream, struct records *records,
                             struct error *error)
{
    const struct record *all = stream->window.list.items;
    const uint32_t *order = stream->order.items + stream->used;
    if (stream->order.count - stream->used > 2 * (size_t)PREFETCH_RECORDS) {
        __builtin_prefetch(&all[order[2 * (size_t)PREFETCH_RECORDS]]);
        struct span soon = records_text(&stream->window, &all[order[PREFETCH_RECORDS]]);
        for (size_t at = 0; at < soon.length; at += CACHE_LINE_BYTES) {
            __builtin_prefetch(soon.bytes + at);
        }
    }
    const struct record *record = &all[*order];
    return records_add(records, *record, records_text(&stream->window, record).bytes, error);
}

/* A round is the next batch_size examples. With 4 slices, slice 1 supplies examples 1, 5, 9 and so
 * on. */
static size_t batch_size_of(const struct sampler *sampler, uint32_t slice)
{
    uint64_t slices = sampler->plan.slices;
    uint64_t first = sampler->round * sampler->plan.batch_size + slices - 1 - slice;
    return (first + sampler->plan.batch_size) / slices - first / slices;
}

/* With no `records`, passes over the records without copying or parsing them. */
static bool fill_records(struct sampler *sampler, struct slice_stream *stream,
                         struct records *records, struct error *error)
{
    TRY(refill(sampler, stream, error));
    size_t left = batch_size_of(sampler, stream->slice);
    while (left > 0 && stream->order.count > 0) {
        size_t taken = records ? 1 : MIN(left, stream->order.count - stream->used);
        TRY(!records || copy_next_record(stream, records, error));
        stream->used += taken;
        left -= taken;
        sampler->has_data = true;
        TRY(refill(sampler, stream, error));
    }
    return true;
}

/* The scanner's progress, less what has been read but not used. */
static double progress_of(const struct sampler *sampler, const struct slice_stream *stream)
{
    uint64_t used = (stream->windows - 1) * sampler->window_records + stream->used;
    uint64_t read = used + (stream->order.count - stream->used) + stream->waiting.list.count;
    return read ? scanner_progress(stream->scanner) * (double)used / (double)read : 1;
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

/* Outside sync mode a batch before its stream's start is simply empty. In sync mode every batch
 * counts as a round, so whole rounds are passed over. */
static bool skip_to_start(struct sampler *sampler, struct error *error)
{
    for (; !sampler->plan.own_batches && is_before_start(sampler, sampler->streams);
         sampler->round++) {
        for (size_t i = 0; i < sampler->stream_count; i++) {
            TRY(fill_records(sampler, &sampler->streams[i], NULL, error));
        }
    }
    return true;
}

bool sampler_next(struct sampler *sampler, struct records *records, struct batch_place *place,
                  struct error *error)
{
    struct slice_stream *stream = &sampler->streams[sampler->next_stream];
    records_clear(records);
    if (!sampler->in_epoch) {
        TRY(begin_epoch(sampler, error));
        TRY(skip_to_start(sampler, error));
    }
    struct shard share = sampler->plan.share;
    bool skips =
        is_before_start(sampler, stream) || sampler->round % MAX(share.count, 1) != share.index;
    TRY(fill_records(sampler, stream, skips ? NULL : records, error));
    *place = (struct batch_place){.slice = stream->slice,
                                  .number = sampler->batches,
                                  .end_of_epoch = stream->order.count == 0,
                                  .epoch = sampler->epoch,
                                  .round = sampler->round,
                                  .progress = progress_of(sampler, stream)};
    sampler->batches += records->list.count > 0;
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
    struct records records = {0};
    bool ok = sampler != NULL;
    *counts = (struct batch_counts){0};
    while (ok && !sampler_is_done(sampler) && sampler->round < most) {
        struct batch_place place;
        ok = deadline_check_abandoned(deadline, error) &&
             sampler_next(sampler, &records, &place, error);
        if (ok && records.list.count > 0) {
            *counts = (struct batch_counts){place.round + 1, counts->batches + 1};
        }
    }
    records_close(&records);
    sampler_destroy(sampler);
    return ok;
}
