/* Each slice has a lane: a window of records that is being dealt, and those waiting behind it.
 * Lanes that share files share one scanner, which runs only when some lane needs its next window.
 * All lanes are dealt at one pace, so about one window waits in each. */
#include "trainer/loader/dealer.h"

#include "common/base/random.h"

/* Whole files are dealt only if that leaves the slices with similar shares. */
enum {
    FILES_PER_SLICE_MIN = 8,
    PREFETCH_RECORDS = 8,
    CACHE_LINE_BYTES = 64
};

struct lane {
    uint32_t slice;
    struct mark start; /* its hands before this are passed over */
    struct scanner *scanner;
    struct records window;
    struct indexes order;
    size_t dealt; /* of `order` */
    uint64_t windows;
    struct records waiting;
};

struct dealer {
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
    bool all_dry; /* so far in this round */
    uint64_t batches;
    bool has_data;
    bool *files_tried; /* by this trainer, in any epoch */
    size_t untried_files;
};

struct dealer *dealer_create(const struct data_plan *plan, const struct patience *patience,
                             struct error *error)
{
    struct dealer *dealer = allocate(1, sizeof *dealer, error);
    if (!dealer) {
        return NULL;
    }
    size_t lane_count = plan->own.end - plan->own.begin;
    size_t players = plan->split == SPLIT_NONE ? lane_count : plan->slices;
    size_t files = plan->files->paths.count;
    *dealer = (struct dealer){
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
    if (!dealer->dialects || !dealer->files_tried || !dealer->lanes || !dealer->scanners ||
        !ARRAY_RESIZE(&dealer->file_order, files, error)) {
        dealer_destroy(dealer);
        return NULL;
    }
    dealer->lane_count = lane_count;
    for (size_t i = 0; i < lane_count; i++) {
        dealer->scanners[i] = (struct scanner){.files = plan->files,
                                               .layout = plan->layout,
                                               .patience = patience,
                                               .purpose = plan->purpose,
                                               .tolerant = bad_lines_are_allowed(plan->bad_lines),
                                               .dialects = dealer->dialects};
        dealer->lanes[i].slice = (uint32_t)(plan->own.begin + i);
        if (plan->start) {
            dealer->lanes[i].start = position_mark(plan->start, plan->own.begin + i);
        }
        dealer->epoch = MIN(dealer->epoch, dealer->lanes[i].start.epoch);
        dealer->has_data |= dealer->lanes[i].start.examples > 0;
        dealer->lanes[i].scanner = &dealer->scanners[dealer->whole_files ? i : 0];
    }
    return dealer;
}

void dealer_destroy(struct dealer *dealer)
{
    if (!dealer) {
        return;
    }
    for (size_t i = 0; i < dealer->lane_count; i++) {
        records_close(&dealer->lanes[i].window);
        records_close(&dealer->lanes[i].waiting);
        free(dealer->lanes[i].order.items);
        scanner_close(&dealer->scanners[i]);
    }
    for (size_t file = 0; dealer->dialects && file < dealer->plan.files->paths.count; file++) {
        dialect_close(&dealer->dialects[file]);
    }
    free(dealer->lanes);
    free(dealer->scanners);
    free(dealer->dialects);
    free(dealer->files_tried);
    free(dealer->file_order.items);
    example_close(&dealer->trial);
    free(dealer);
}

bool dealer_is_done(const struct dealer *dealer)
{
    uint64_t most = dealer->plan.own_batches;
    bool has_no_data = !dealer->has_data && !dealer->in_epoch && dealer->untried_files == 0;
    return dealer->epoch == dealer->plan.epochs ||
           (most && (dealer->batches == most || has_no_data));
}

/* Numbers `order` from 0, and shuffles it by (seed, epoch, stream, window) if the plan says so. */
static void arrange(const struct dealer *dealer, struct indexes *order, uint64_t stream,
                    uint64_t window)
{
    if (dealer->plan.shuffle_window) {
        uint64_t seed = random_at(random_at(dealer->plan.seed, dealer->epoch), stream);
        random_permutation(&(struct random){random_at(seed, window), 0}, order->items,
                           (uint32_t)order->count);
        return;
    }
    for (uint32_t i = 0; i < order->count; i++) {
        order->items[i] = i;
    }
}

static bool begin_epoch(struct dealer *dealer, struct error *error)
{
    arrange(dealer, &dealer->file_order, SLICES_MAX, 0);
    size_t stride = dealer->whole_files ? dealer->players : 1;
    for (size_t i = 0; i < (dealer->whole_files ? dealer->lane_count : 1); i++) {
        struct scanner *scanner = &dealer->scanners[i];
        scanner->order.count = 0;
        for (size_t f = (dealer->first_player + i) % stride; f < dealer->file_order.count;
             f += stride) {
            uint32_t file = dealer->file_order.items[f];
            dealer->untried_files -= dealer->untried_files && !dealer->files_tried[file];
            dealer->files_tried[file] = true;
            if (!ARRAY_PUSH(&scanner->order, file, error)) {
                return false;
            }
        }
        scanner_rewind(scanner);
    }
    for (size_t i = 0; i < dealer->lane_count; i++) {
        dealer->lanes[i].windows = 0;
    }
    if (!dealer->plan.shuffle_window) {
        dealer->untried_files = 0; /* no later epoch deals this trainer another */
    }
    dealer->round = 0;
    dealer->turns = 0;
    dealer->in_epoch = true;
    return true;
}

/* The lane that the scanner's latest record belongs to, or NULL if it is another trainer's. */
static struct lane *owner(struct dealer *dealer, struct lane *reader)
{
    if (dealer->whole_files) {
        return reader;
    }
    uint64_t turn = dealer->plan.split == SPLIT_EXAMPLE
                        ? dealer->turns++
                        : (reader->scanner->position - 1) / CHUNK_RECORDS;
    size_t lane = turn % dealer->players - dealer->first_player;
    return lane < dealer->lane_count ? &dealer->lanes[lane] : NULL;
}

/* Only the records that the draw would drop are parsed for their label. */
static bool is_sampled_out(struct dealer *dealer, const struct lane *reader, struct record record,
                           const char *text)
{
    if (dealer->plan.dropped_share == 0) {
        return false;
    }
    uint64_t seed = random_at(random_at(~dealer->plan.seed, dealer->epoch),
                              dealer->whole_files ? reader->slice : 0);
    return random_unit(&(struct random){seed, reader->scanner->position}) <
               dealer->plan.dropped_share &&
           format_is_negative((struct span){text, record.length}, record.dialect, &dealer->trial);
}

static bool scan_window(struct dealer *dealer, struct lane *lane, struct error *error)
{
    while (lane->waiting.list.count < dealer->window_records) {
        struct record record;
        const char *text;
        if (!scanner_next(lane->scanner, &record, &text, error)) {
            return false;
        }
        if (!text) {
            break;
        }
        /* Where the turns count records, every trainer must sample them all. */
        bool by_example = dealer->plan.split == SPLIT_EXAMPLE;
        struct lane *to =
            by_example && is_sampled_out(dealer, lane, record, text) ? NULL : owner(dealer, lane);
        if (to && (by_example || !is_sampled_out(dealer, lane, record, text)) &&
            !records_add(&to->waiting, record, text, error)) {
            return false;
        }
    }
    return true;
}

/* Afterwards the lane has a record to deal, or has none left in this epoch. */
static bool refill(struct dealer *dealer, struct lane *lane, struct error *error)
{
    if (lane->dealt < lane->order.count) {
        return true;
    }
    /* Reading into the spent window's memory keeps a lane with its own files to one window. */
    if (lane->waiting.list.count == 0) {
        records_clear(&lane->window);
        SWAP(struct records, lane->window, lane->waiting);
    }
    if (!scan_window(dealer, lane, error)) {
        return false;
    }
    SWAP(struct records, lane->window, lane->waiting);
    records_clear(&lane->waiting);
    const struct records *window = &lane->window;
    for (size_t i = dealer->window_records; i < window->list.count; i++) {
        const struct record *surplus = &window->list.items[i];
        if (!records_add(&lane->waiting, *surplus, records_text(window, surplus).bytes, error)) {
            return false;
        }
    }
    if (!ARRAY_RESIZE(&lane->order, MIN(window->list.count, dealer->window_records), error)) {
        return false;
    }
    arrange(dealer, &lane->order, lane->slice, lane->windows++);
    lane->dealt = 0;
    return true;
}

static bool deal_record(struct lane *lane, struct records *hand, struct error *error)
{
    const struct record *records = lane->window.list.items;
    const uint32_t *order = lane->order.items + lane->dealt;
    if (lane->order.count - lane->dealt > 2 * (size_t)PREFETCH_RECORDS) {
        __builtin_prefetch(&records[order[2 * (size_t)PREFETCH_RECORDS]]);
        struct span soon = records_text(&lane->window, &records[order[PREFETCH_RECORDS]]);
        for (size_t at = 0; at < soon.length; at += CACHE_LINE_BYTES) {
            __builtin_prefetch(soon.bytes + at);
        }
    }
    lane->dealt++;
    const struct record *record = &records[*order];
    return records_add(hand, *record, records_text(&lane->window, record).bytes, error);
}

/* A round covers the next batch_size positions, and slice k takes those congruent to k. */
static size_t hand_size(const struct dealer *dealer, uint32_t slice)
{
    uint64_t slices = dealer->plan.slices;
    uint64_t first = dealer->round * dealer->plan.batch_size + slices - 1 - slice;
    return (first + dealer->plan.batch_size) / slices - first / slices;
}

/* With no `hand`, passes over the records without copying or parsing them. */
static bool fill_hand(struct dealer *dealer, struct lane *lane, struct records *hand,
                      struct error *error)
{
    bool ok = refill(dealer, lane, error);
    for (size_t left = hand_size(dealer, lane->slice), taken = 1;
         ok && left > 0 && lane->order.count > 0; left -= taken) {
        if (hand) {
            ok = deal_record(lane, hand, error);
        } else {
            taken = MIN(left, lane->order.count - lane->dealt);
            lane->dealt += taken;
        }
        ok = ok && refill(dealer, lane, error);
        dealer->has_data = true;
    }
    return ok;
}

/* The scanner's progress, less what has been read but not dealt. */
static double progress_of(const struct dealer *dealer, const struct lane *lane)
{
    uint64_t dealt = (lane->windows - 1) * dealer->window_records + lane->dealt;
    uint64_t read = dealt + (lane->order.count - lane->dealt) + lane->waiting.list.count;
    return read ? scanner_progress(lane->scanner) * (double)dealt / (double)read : 1;
}

static bool is_before_start(const struct dealer *dealer, const struct lane *lane)
{
    return mark_is_before((struct mark){.epoch = dealer->epoch, .round = dealer->round},
                          lane->start);
}

static bool is_in_share(const struct dealer *dealer)
{
    return dealer->round % MAX(dealer->plan.share.count, 1) == dealer->plan.share.index;
}

static void move_on(struct dealer *dealer, bool dry)
{
    dealer->all_dry = dry && (dealer->next_lane == 0 || dealer->all_dry);
    if (++dealer->next_lane == dealer->lane_count) {
        dealer->next_lane = 0;
        dealer->round++;

        dealer->in_epoch = !dealer->all_dry;
        dealer->epoch += dealer->all_dry;
    }
}

/* Outside sync mode a hand before its lane's start is simply empty. In sync mode every hand counts
 * as a round, so whole rounds are passed over. */
static bool skip_to_start(struct dealer *dealer, struct error *error)
{
    for (; !dealer->plan.own_batches && is_before_start(dealer, dealer->lanes); dealer->round++) {
        for (struct lane *lane = dealer->lanes; lane < dealer->lanes + dealer->lane_count; lane++) {
            if (!fill_hand(dealer, lane, NULL, error)) {
                return false;
            }
        }
    }
    return true;
}

bool dealer_next(struct dealer *dealer, struct records *hand, struct batch_place *place,
                 struct error *error)
{
    struct lane *lane = &dealer->lanes[dealer->next_lane];
    records_clear(hand);
    if ((!dealer->in_epoch && (!begin_epoch(dealer, error) || !skip_to_start(dealer, error))) ||
        !fill_hand(dealer, lane,
                   is_before_start(dealer, lane) || !is_in_share(dealer) ? NULL : hand, error)) {
        return false;
    }
    *place = (struct batch_place){lane->slice,   dealer->batches, lane->order.count == 0,
                                  dealer->epoch, dealer->round,   progress_of(dealer, lane)};
    dealer->batches += hand->list.count > 0;
    move_on(dealer, place->dry);
    return true;
}

bool dealer_count(struct data_plan plan, uint64_t most, const struct patience *patience,
                  struct census *census, struct error *error)
{
    plan.epochs = 1;
    plan.start = NULL;
    plan.own_batches = 0;
    struct dealer *dealer = dealer_create(&plan, patience, error);
    struct records hand = {0};
    bool ok = dealer != NULL;
    *census = (struct census){0};
    while (ok && !dealer_is_done(dealer) && dealer->round < most) {
        struct batch_place place;
        ok = patience_holds(patience, error) && dealer_next(dealer, &hand, &place, error);
        if (ok && hand.list.count > 0) {
            *census = (struct census){place.round + 1, census->hands + 1};
        }
    }
    records_close(&hand);
    dealer_destroy(dealer);
    return ok;
}
