/* Each slice has a lane: a window of records that is being dealt, and those waiting behind it.
 * Lanes that share files share one scanner, which runs only when some lane needs its next window.
 * All lanes are dealt at one pace, so about one window waits in each. */
#include "trainer/loader/sampler.h"

#include "common/base/random.h"

/* Whole files are dealt only if that leaves the slices with similar shares. */
enum {
    FILES_PER_SLICE_MIN = 8,
    PREFETCH_RECORDS = 8,
    CACHE_LINE_BYTES = 64
};

struct lane {
    uint32_t slice;
    struct data_offset start; /* its hands before this are passed over */
    struct scanner *scanner;
    struct records window;
    struct indexes order;
    size_t dealt; /* of `order` */
    uint64_t windows;
    struct records waiting;
};

struct sampler {
    struct data_plan plan;
    size_t window_records;
    /* The data is dealt among `players` slices, and the first lane is player `first_player`. */
    size_t players;
    size_t first_player;
    bool whole_files;

    size_t lane_count;
    struct lane *lanes;
    struct scanner *scanners; /* one for each lane, or only the first for all */
    struct indexes file_order;
    struct dialect *dialects;
    struct example trial;
    uint64_t turns; /* the records that SPLIT_EXAMPLE has dealt in this epoch */

    uint64_t epoch;
    bool in_epoch;
    uint64_t round;
    size_t next_lane;
    bool all_exhausted; /* so far in this round */
    uint64_t batches;
    bool has_data;
    bool *files_tried; /* by this trainer, in any epoch */
    size_t untried_files;
};

struct sampler *sampler_create(const struct data_plan *plan, const struct deadline *deadline,
                               struct error *error)
{
    struct sampler *sampler = allocate(1, sizeof *sampler, error);
    if (!sampler) {
        return NULL;
    }
    size_t lane_count = plan->own.end - plan->own.begin;
    size_t players = plan->split == SPLIT_NONE ? lane_count : plan->slices;
    size_t files = plan->files->paths.count;
    *sampler = (struct sampler){
        .plan = *plan,
        .epoch = plan->epochs,
        .window_records =
            roundup(MAX(plan->shuffle_window / plan->slices, 1), (size_t)CHUNK_RECORDS),
        .players = players,
        .first_player = plan->split == SPLIT_NONE ? 0 : plan->own.begin,
        .whole_files = plan->split != SPLIT_EXAMPLE &&
                       (files % players == 0 || files >= FILES_PER_SLICE_MIN * players),
        .dialects = allocate(files, sizeof(struct dialect), error),
        .files_tried = allocate(files, sizeof(bool), error),
        .untried_files = files,
        .lanes = allocate(lane_count, sizeof(struct lane), error),
        .scanners = allocate(lane_count, sizeof(struct scanner), error)};
    if (!sampler->dialects || !sampler->files_tried || !sampler->lanes || !sampler->scanners ||
        !ARRAY_RESIZE(&sampler->file_order, files, error)) {
        sampler_destroy(sampler);
        return NULL;
    }
    sampler->lane_count = lane_count;
    for (size_t i = 0; i < lane_count; i++) {
        sampler->scanners[i] = (struct scanner){.files = plan->files,
                                                .features = plan->features,
                                                .deadline = deadline,
                                                .purpose = plan->purpose,
                                                .tolerant = bad_lines_are_allowed(plan->bad_lines),
                                                .dialects = sampler->dialects};
        sampler->lanes[i].slice = (uint32_t)(plan->own.begin + i);
        if (plan->start) {
            sampler->lanes[i].start = position_offset(plan->start, plan->own.begin + i);
        }
        sampler->epoch = MIN(sampler->epoch, sampler->lanes[i].start.epoch);
        sampler->has_data |= sampler->lanes[i].start.examples > 0;
        sampler->lanes[i].scanner = &sampler->scanners[sampler->whole_files ? i : 0];
    }
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler) {
        return;
    }
    for (size_t i = 0; i < sampler->lane_count; i++) {
        records_close(&sampler->lanes[i].window);
        records_close(&sampler->lanes[i].waiting);
        free(sampler->lanes[i].order.items);
        scanner_close(&sampler->scanners[i]);
    }
    for (size_t file = 0; sampler->dialects && file < sampler->plan.files->paths.count; file++) {
        dialect_close(&sampler->dialects[file]);
    }
    free(sampler->lanes);
    free(sampler->scanners);
    free(sampler->dialects);
    free(sampler->files_tried);
    free(sampler->file_order.items);
    example_close(&sampler->trial);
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
static void arrange(const struct sampler *sampler, struct indexes *order, uint64_t stream,
                    uint64_t window)
{
    if (sampler->plan.shuffle_window) {
        uint64_t seed = random_at(random_at(sampler->plan.seed, sampler->epoch), stream);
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
    size_t stride = sampler->whole_files ? sampler->players : 1;
    for (size_t i = 0; i < (sampler->whole_files ? sampler->lane_count : 1); i++) {
        struct scanner *scanner = &sampler->scanners[i];
        scanner->order.count = 0;
        for (size_t f = (sampler->first_player + i) % stride; f < sampler->file_order.count;
             f += stride) {
            uint32_t file = sampler->file_order.items[f];
            sampler->untried_files -= sampler->untried_files && !sampler->files_tried[file];
            sampler->files_tried[file] = true;
            TRY(ARRAY_PUSH(&scanner->order, file, error));
        }
        scanner_rewind(scanner);
    }
    for (size_t i = 0; i < sampler->lane_count; i++) {
        sampler->lanes[i].windows = 0;
    }
    if (!sampler->plan.shuffle_window) {
        sampler->untried_files = 0; /* no later epoch deals this trainer another */
    }
    sampler->round = 0;
    sampler->turns = 0;
    sampler->in_epoch = true;
    return true;
}

/* The lane that the scanner's latest record belongs to, or NULL if it is another trainer's. */
static struct lane *owner(struct sampler *sampler, struct lane *reader)
{
    if (sampler->whole_files) {
        return reader;
    }
    uint64_t turn = sampler->plan.split == SPLIT_EXAMPLE
                        ? sampler->turns++
                        : (reader->scanner->position - 1) / CHUNK_RECORDS;
    size_t lane = turn % sampler->players - sampler->first_player;
    return lane < sampler->lane_count ? &sampler->lanes[lane] : NULL;
}

/* Only the records that the draw would drop are parsed for their label. */
static bool is_sampled_out(struct sampler *sampler, const struct lane *reader, struct record record,
                           const char *text)
{
    if (sampler->plan.dropped_share == 0) {
        return false;
    }
    uint64_t seed = random_at(random_at(~sampler->plan.seed, sampler->epoch),
                              sampler->whole_files ? reader->slice : 0);
    return random_unit(&(struct random){seed, reader->scanner->position}) <
               sampler->plan.dropped_share &&
           format_is_negative((struct span){text, record.length}, record.dialect, &sampler->trial);
}

static bool scan_window(struct sampler *sampler, struct lane *lane, struct error *error)
{
    while (lane->waiting.list.count < sampler->window_records) {
        struct record record;
        const char *text;
        TRY(scanner_next(lane->scanner, &record, &text, error));
        if (!text) {
            break;
        }
        /* Where the turns count records, every trainer must sample them all. */
        bool by_example = sampler->plan.split == SPLIT_EXAMPLE;
        struct lane *to =
            by_example && is_sampled_out(sampler, lane, record, text) ? NULL : owner(sampler, lane);
        if (to && (by_example || !is_sampled_out(sampler, lane, record, text)) &&
            !records_add(&to->waiting, record, text, error)) {
            return false;
        }
    }
    return true;
}

/* Afterwards the lane has a record to deal, or has none left in this epoch. */
static bool refill(struct sampler *sampler, struct lane *lane, struct error *error)
{
    if (lane->dealt < lane->order.count) {
        return true;
    }
    /* Reading into the spent window's memory keeps a lane with its own files to one window. */
    if (lane->waiting.list.count == 0) {
        records_clear(&lane->window);
        SWAP(struct records, lane->window, lane->waiting);
    }
    TRY(scan_window(sampler, lane, error));
    SWAP(struct records, lane->window, lane->waiting);
    records_clear(&lane->waiting);
    const struct records *window = &lane->window;
    for (size_t i = sampler->window_records; i < window->list.count; i++) {
        const struct record *surplus = &window->list.items[i];
        TRY(records_add(&lane->waiting, *surplus, records_text(window, surplus).bytes, error));
    }
    TRY(ARRAY_RESIZE(&lane->order, MIN(window->list.count, sampler->window_records), error));
    arrange(sampler, &lane->order, lane->slice, lane->windows++);
    lane->dealt = 0;
    return true;
}

static bool assign_record(struct lane *lane, struct records *records, struct error *error)
{
    const struct record *all = lane->window.list.items;
    const uint32_t *order = lane->order.items + lane->dealt;
    if (lane->order.count - lane->dealt > 2 * (size_t)PREFETCH_RECORDS) {
        __builtin_prefetch(&all[order[2 * (size_t)PREFETCH_RECORDS]]);
        struct span soon = records_text(&lane->window, &all[order[PREFETCH_RECORDS]]);
        for (size_t at = 0; at < soon.length; at += CACHE_LINE_BYTES) {
            __builtin_prefetch(soon.bytes + at);
        }
    }
    lane->dealt++;
    const struct record *record = &all[*order];
    return records_add(records, *record, records_text(&lane->window, record).bytes, error);
}

/* A round covers the next batch_size positions, and slice k takes those congruent to k. */
static size_t batch_size_of(const struct sampler *sampler, uint32_t slice)
{
    uint64_t slices = sampler->plan.slices;
    uint64_t first = sampler->round * sampler->plan.batch_size + slices - 1 - slice;
    return (first + sampler->plan.batch_size) / slices - first / slices;
}

/* With no `hand`, passes over the records without copying or parsing them. */
static bool fill_records(struct sampler *sampler, struct lane *lane, struct records *records,
                         struct error *error)
{
    bool ok = refill(sampler, lane, error);
    for (size_t left = batch_size_of(sampler, lane->slice), taken = 1;
         ok && left > 0 && lane->order.count > 0; left -= taken) {
        if (records) {
            ok = assign_record(lane, records, error);
        } else {
            taken = MIN(left, lane->order.count - lane->dealt);
            lane->dealt += taken;
        }
        ok = ok && refill(sampler, lane, error);
        sampler->has_data = true;
    }
    return ok;
}

/* The scanner's progress, less what has been read but not dealt. */
static double training_log_of(const struct sampler *sampler, const struct lane *lane)
{
    uint64_t dealt = (lane->windows - 1) * sampler->window_records + lane->dealt;
    uint64_t read = dealt + (lane->order.count - lane->dealt) + lane->waiting.list.count;
    return read ? scanner_progress(lane->scanner) * (double)dealt / (double)read : 1;
}

static bool is_before_start(const struct sampler *sampler, const struct lane *lane)
{
    return offset_is_before((struct data_offset){.epoch = sampler->epoch, .round = sampler->round},
                            lane->start);
}

static bool is_in_share(const struct sampler *sampler)
{
    return sampler->round % MAX(sampler->plan.share.count, 1) == sampler->plan.share.index;
}

static void move_on(struct sampler *sampler, bool end_of_epoch)
{
    sampler->all_exhausted = end_of_epoch && (sampler->next_lane == 0 || sampler->all_exhausted);
    if (++sampler->next_lane == sampler->lane_count) {
        sampler->next_lane = 0;
        sampler->round++;

        sampler->in_epoch = !sampler->all_exhausted;
        sampler->epoch += sampler->all_exhausted;
    }
}

/* Outside sync mode a hand before its lane's start is simply empty. In sync mode every hand counts
 * as a round, so whole rounds are passed over. */
static bool skip_to_start(struct sampler *sampler, struct error *error)
{
    for (; !sampler->plan.own_batches && is_before_start(sampler, sampler->lanes);
         sampler->round++) {
        for (struct lane *lane = sampler->lanes; lane < sampler->lanes + sampler->lane_count;
             lane++) {
            TRY(fill_records(sampler, lane, NULL, error));
        }
    }
    return true;
}

bool sampler_next(struct sampler *sampler, struct records *records, struct batch_place *place,
                  struct error *error)
{
    struct lane *lane = &sampler->lanes[sampler->next_lane];
    records_clear(records);
    if (!sampler->in_epoch) {
        TRY(begin_epoch(sampler, error));
        TRY(skip_to_start(sampler, error));
    }
    TRY(fill_records(sampler, lane,
                     is_before_start(sampler, lane) || !is_in_share(sampler) ? NULL : records,
                     error));
    *place = (struct batch_place){lane->slice,    sampler->batches, lane->order.count == 0,
                                  sampler->epoch, sampler->round,   training_log_of(sampler, lane)};
    sampler->batches += records->list.count > 0;
    move_on(sampler, place->end_of_epoch);
    return true;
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
