/* Which examples a slice gets, and in what order, follows from the plan alone: every shuffle is
 * seeded by (seed, epoch, slice, window). So a slice has the same windows on any trainer.
 *
 * Slices that read the same files form a group with one scanner, which deals each example to its
 * slice's queue. They are used at one pace, so about one window waits in each. Groups are
 * independent, and each has a lock, so several threads can read and decompress at once. Reading
 * ahead changes no result: a failure is kept until a window needs what lies beyond it.
 *
 * Whenever a slice has been dealt a whole window, the scanner's place is a seek point for its next.
 * Slices that begin part way through an epoch may each have another seek point, or none. Their
 * group seeks to the earliest. A slice ignores the examples up to its own seek point, and from
 * there counts and drops them until its first window. */
#include "trainer/loader/window_reader.h"

#include "common/base/hash.h"
#include "common/base/random.h"
#include "common/base/thread.h"
#include "trainer/loader/byte_shares.h"

/* Slices get whole files only if that leaves the slices with similar shares. */
enum {
    FILES_PER_SLICE_MIN = 8
};

enum dealing {
    BY_FILES,    /* each slice has every S-th file */
    BY_BYTES,    /* as in byte_shares.h */
    BY_RUNS,     /* every S-th run of CHUNK_RECORDS examples */
    BY_EXAMPLES, /* every S-th example */
};

struct queue {
    struct group *group;
    struct records waiting;
    struct seek_points starts; /* of windows that have not been taken */
    uint64_t ignored;          /* of the scanner's examples, from the epoch's start */
    uint64_t dealt;            /* of the slice's examples, likewise */
    uint64_t next_start;       /* what `dealt` will be at the next seek point */
    uint64_t first_window;
    uint64_t next_window;
};

/* What lasts from epoch to epoch of a file, or of a slice's part of one. */
struct part {
    struct dialect dialect;
    struct text_range range;
    bool has_range;
    bool tried;
};

struct group {
    struct range slices;
    struct range files; /* BY_BYTES, its own; otherwise all */
    struct part *parts; /* one for each of those */
    bool is_due;        /* to be read ahead; the reader's monitor guards it */

    pthread_mutex_t lock; /* guards the rest, and its slices' queues */
    struct scanner scanner;
    uint64_t epoch;
    uint64_t examples_dealt; /* BY_EXAMPLES, in this epoch */
    uint32_t run_owner;      /* BY_BYTES */
    struct example scratch;
    bool failed;
    struct error failure;
};

struct window_reader {
    const struct data_plan *plan;
    size_t window_records;
    enum dealing dealing;
    /* The data is split so many ways, and way 0 is this slice's. */
    size_t ways;
    size_t first_slice;
    struct byte_shares shares;
    uint64_t plan_hash; /* as in struct seek point */

    struct queue *queues; /* by own slice */
    size_t group_count;
    struct group *groups;
    struct ARRAY_OF(struct part) parts;
    struct indexes file_order;
    size_t untried_files;

    struct monitor monitor;
    bool closing;
    size_t next_due; /* where the search for a due group starts */
    size_t thread_count;
    struct thread *threads;
};

void window_close(struct window *window)
{
    records_close(&window->records);
    free(window->order.items);
}

static struct queue *queue_of(const struct window_reader *reader, size_t slice)
{
    return &reader->queues[slice - reader->plan->own.begin];
}

static enum dealing choose_dealing(const struct data_plan *plan, size_t ways)
{
    size_t files = plan->files->paths.count;
    if (plan->split == SPLIT_EXAMPLE) {
        return BY_EXAMPLES;
    }
    if (files % ways == 0 || files >= FILES_PER_SLICE_MIN * ways) {
        return BY_FILES;
    }
    return byte_shares_suit(plan) ? BY_BYTES : BY_RUNS;
}

/* BY_BYTES, slices use a file at one pace only if it holds all of their shares. */
static bool may_join(const struct window_reader *reader, const struct group *group, uint32_t slice,
                     struct range files)
{
    if (reader->dealing != BY_BYTES) {
        return reader->dealing != BY_FILES;
    }
    return files.begin == group->files.begin && files.end == group->files.end &&
           files.end - files.begin == 1 &&
           !byte_shares_find_range(&reader->shares, slice, files.begin, &(struct text_range){0});
}

static void form_groups(struct window_reader *reader, const struct deadline *deadline)
{
    const struct data_plan *plan = reader->plan;
    struct group *group = NULL;
    for (uint32_t slice = (uint32_t)plan->own.begin; slice < plan->own.end; slice++) {
        struct range files = reader->dealing == BY_BYTES
                                 ? byte_shares_files(&reader->shares, slice)
                                 : (struct range){0, plan->files->paths.count};
        if (!group || !may_join(reader, group, slice, files)) {
            group = &reader->groups[reader->group_count++];
            *group =
                (struct group){.slices.begin = slice,
                               .files = files,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .scanner = {.files = plan->files,
                                           .features = plan->features,
                                           .deadline = deadline,
                                           .purpose = plan->purpose,
                                           .prepares = true,
                                           .tolerant = bad_lines_are_allowed(plan->bad_lines)}};
        }
        group->slices.end = slice + 1;
        queue_of(reader, slice)->group = group;
    }
}

/* BY_BYTES each group has parts of its own; neighbours have at most one file in common. Otherwise a
 * file is one group's for a whole epoch. */
static bool make_parts(struct window_reader *reader, struct error *error)
{
    size_t count = reader->plan->files->paths.count + reader->group_count;
    reader->parts.items = allocate(count, sizeof(struct part), error);
    TRY(reader->parts.items);
    reader->parts.count = count;
    for (size_t g = 0; g < reader->group_count; g++) {
        struct group *group = &reader->groups[g];
        bool by_bytes = reader->dealing == BY_BYTES;
        group->parts = reader->parts.items + (by_bytes ? group->files.begin + g : 0);
        for (size_t file = group->files.begin; by_bytes && file < group->files.end; file++) {
            struct part *part = &group->parts[file - group->files.begin];
            part->has_range = byte_shares_find_range(&reader->shares, (uint32_t)group->slices.begin,
                                                     file, &part->range);
        }
    }
    return true;
}

static uint64_t hash_plan(const struct window_reader *reader)
{
    const struct data_plan *plan = reader->plan;
    uint64_t numbers[] = {reader->dealing,
                          reader->ways,
                          reader->first_slice,
                          reader->window_records,
                          plan->shuffle_window,
                          plan->seed,
                          (uint64_t)(plan->dropped_share * 0x1p53)};
    return hash_bytes(numbers, sizeof numbers, 0);
}

struct window_reader *window_reader_create(const struct data_plan *plan,
                                           const struct deadline *deadline, struct error *error)
{
    struct window_reader *reader = allocate(1, sizeof *reader, error);
    if (!reader) {
        return NULL;
    }
    size_t own = plan->own.end - plan->own.begin;
    size_t ways = plan->split == SPLIT_NONE ? own : plan->slices;
    *reader = (struct window_reader){
        .plan = plan,
        .window_records =
            roundup(MAX(plan->shuffle_window / plan->slices, 1), (size_t)CHUNK_RECORDS),
        .dealing = choose_dealing(plan, ways),
        .ways = ways,
        .first_slice = plan->split == SPLIT_NONE ? plan->own.begin : 0,
        .queues = allocate(own, sizeof(struct queue), error),
        .groups = allocate(own, sizeof(struct group), error),
        .untried_files = plan->files->paths.count,
        .monitor = MONITOR_INIT};
    bool ok = reader->queues && reader->groups &&
              ARRAY_RESIZE(&reader->file_order, plan->files->paths.count, error) &&
              (reader->dealing != BY_BYTES || byte_shares_init(&reader->shares, plan, error));
    if (ok) {
        reader->plan_hash = hash_plan(reader);
        form_groups(reader, deadline);
    }
    if (!ok || !make_parts(reader, error)) {
        window_reader_destroy(reader);
        return NULL;
    }
    return reader;
}

void window_reader_destroy(struct window_reader *reader)
{
    if (!reader) {
        return;
    }
    monitor_enter(&reader->monitor);
    reader->closing = true;
    monitor_notify_and_leave(&reader->monitor);
    for (size_t i = 0; i < reader->thread_count; i++) {
        thread_join(&reader->threads[i]);
    }
    for (size_t g = 0; g < reader->group_count; g++) {
        struct group *group = &reader->groups[g];
        for (size_t slice = group->slices.begin; slice < group->slices.end; slice++) {
            records_close(&queue_of(reader, slice)->waiting);
            free(queue_of(reader, slice)->starts.items);
        }
        scanner_close(&group->scanner);
        example_close(&group->scratch);
    }
    for (size_t i = 0; i < reader->parts.count; i++) {
        dialect_close(&reader->parts.items[i].dialect);
    }
    byte_shares_close(&reader->shares);
    free(reader->threads);
    free(reader->queues);
    free(reader->groups);
    free(reader->parts.items);
    free(reader->file_order.items);
    free(reader);
}

/* The slice that the scanner's latest example belongs to, which may be outside the group. */
static size_t owner(const struct window_reader *reader, struct group *group)
{
    const struct scanner *scanner = &group->scanner;
    if (reader->dealing == BY_EXAMPLES) {
        return group->examples_dealt++ % reader->ways;
    }
    if (reader->dealing == BY_RUNS) {
        return reader->first_slice + (scanner->position - 1) / CHUNK_RECORDS % reader->ways;
    }
    const struct file_part *part = scanner_part(scanner);
    if (reader->dealing == BY_FILES || part->range) {
        return group->slices.begin;
    }
    uint64_t place = scanner->part_position - 1;
    if (place % CHUNK_RECORDS == 0) {
        group->run_owner = byte_shares_owner(&reader->shares, part->file, place / CHUNK_RECORDS);
    }
    return group->run_owner;
}

/* Only the records that the draw would drop are parsed for their label. */
static bool is_sampled_out(const struct window_reader *reader, struct group *group, size_t slice,
                           struct record record, const char *text)
{
    const struct data_plan *plan = reader->plan;
    if (plan->dropped_share == 0) {
        return false;
    }
    uint64_t seed =
        random_at(random_at(~plan->seed, group->epoch), reader->dealing == BY_RUNS ? 0 : slice);
    return random_unit(&(struct random){seed, group->scanner.position}) < plan->dropped_share &&
           format_is_negative((struct span){text, record.length}, record.dialect, &group->scratch);
}

/* Gives the scanner's latest example to a slice of the group. */
static bool deal(const struct window_reader *reader, const struct group *group, size_t slice,
                 struct record record, const char *text, struct error *error)
{
    struct queue *queue = queue_of(reader, slice);
    if (group->scanner.position <= queue->ignored) {
        return true;
    }
    uint64_t first = queue->first_window * reader->window_records;
    TRY(queue->dealt++ < first || records_add(&queue->waiting, record, text, error));
    if (queue->dealt != queue->next_start) {
        return true;
    }
    queue->next_start += reader->window_records;
    struct seek_point start = {.slice = slice,
                               .epoch = group->epoch,
                               .window = queue->dealt / reader->window_records,
                               .plan = reader->plan_hash,
                               .dealt = group->examples_dealt,
                               .place = scanner_place(&group->scanner)};
    return ARRAY_PUSH(&queue->starts, start, error);
}

static bool scan(const struct window_reader *reader, struct group *group, const struct queue *queue,
                 struct error *error)
{
    while (queue->waiting.list.count < reader->window_records) {
        struct record record;
        const char *text;
        TRY(scanner_next(&group->scanner, &record, &text, error));
        if (!text) {
            break;
        }
        /* Where each record that is kept goes to the next slice, every trainer must sample all. */
        bool by_examples = reader->dealing == BY_EXAMPLES;
        if (by_examples && is_sampled_out(reader, group, 0, record, text)) {
            continue;
        }
        size_t slice = owner(reader, group);
        if (slice >= group->slices.begin && slice < group->slices.end &&
            (by_examples || !is_sampled_out(reader, group, slice, record, text))) {
            TRY(deal(reader, group, slice, record, text, error));
        }
    }
    return true;
}

/* Reads until the queue holds a window, or the files end. The caller holds the group's lock. */
static bool fill(const struct window_reader *reader, const struct queue *queue, struct error *error)
{
    struct group *group = queue->group;
    group->failed = group->failed || !scan(reader, group, queue, &group->failure);
    if (group->failed && queue->waiting.list.count < reader->window_records) {
        *error = group->failure;
        return false;
    }
    return true;
}

/* NULL once the reader is closing. */
static struct group *await_due_group(struct window_reader *reader)
{
    struct group *due = NULL;
    monitor_enter(&reader->monitor);
    while (!due && !reader->closing) {
        for (size_t i = 0; !due && i < reader->group_count; i++) {
            struct group *group = &reader->groups[reader->next_due++ % reader->group_count];
            due = group->is_due ? group : NULL;
            group->is_due = false;
        }
        if (!due) {
            monitor_wait(&reader->monitor);
        }
    }
    monitor_leave(&reader->monitor);
    return due;
}

/* That of the slice which is furthest behind, so that no other's grows long. */
static const struct queue *next_to_fill(const struct window_reader *reader,
                                        const struct group *group)
{
    const struct queue *next = queue_of(reader, group->slices.begin);
    for (size_t slice = group->slices.begin; slice < group->slices.end; slice++) {
        const struct queue *queue = queue_of(reader, slice);
        next = queue->next_window < next->next_window ? queue : next;
    }
    return next;
}

static void read_ahead(void *context)
{
    struct window_reader *reader = context;
    for (struct group *group; (group = await_due_group(reader));) {
        pthread_mutex_lock(&group->lock);
        const struct queue *queue = next_to_fill(reader, group);
        if (queue->next_window != NO_WINDOW) {
            fill(reader, queue, &(struct error){0});
        }
        pthread_mutex_unlock(&group->lock);
    }
}

static void make_due(struct window_reader *reader, struct group *group)
{
    monitor_enter(&reader->monitor);
    group->is_due = true;
    monitor_notify_and_leave(&reader->monitor);
}

/* What is read of a pipe cannot be put back, and it may be rightly silent. A lone group's
 * unshuffled windows are too small to be worth a change of threads. */
bool window_reader_start_threads(struct window_reader *reader, size_t threads, struct error *error)
{
    const struct data_plan *plan = reader->plan;
    bool reads_ahead = !plan->files->pipe && (plan->shuffle_window > 0 || reader->group_count > 1);
    size_t count = reads_ahead ? MIN(threads, reader->group_count) : 0;
    reader->threads = allocate(count, sizeof(struct thread), error);
    TRY(reader->threads);
    while (reader->thread_count < count) {
        TRY(thread_start(&reader->threads[reader->thread_count++], "read", read_ahead, reader,
                         error));
    }
    return true;
}

/* Numbers `order` from 0, and shuffles it by (seed, epoch, stream, window) if the plan says so. */
static void arrange(const struct data_plan *plan, uint64_t epoch, struct indexes *order,
                    uint64_t stream, uint64_t window)
{
    if (plan->shuffle_window) {
        uint64_t seed = random_at(random_at(plan->seed, epoch), stream);
        random_permutation(&(struct random){random_at(seed, window), 0}, order->items,
                           (uint32_t)order->count);
        return;
    }
    for (uint32_t i = 0; i < order->count; i++) {
        order->items[i] = i;
    }
}

/* The caller holds the group's lock. A file counts as tried only in an epoch that `is_whole`. */
static bool rewind_group(struct window_reader *reader, struct group *group, uint64_t epoch,
                         bool is_whole, struct error *error)
{
    size_t stride = reader->dealing == BY_FILES ? reader->ways : 1;
    group->scanner.parts.count = 0;
    for (size_t f = (group->slices.begin - reader->first_slice) % stride;
         f < reader->file_order.count; f += stride) {
        uint32_t file = reader->file_order.items[f];
        if (file < group->files.begin || file >= group->files.end) {
            continue;
        }
        struct part *part = &group->parts[file - group->files.begin];
        reader->untried_files -= is_whole && reader->untried_files && !part->tried;
        part->tried |= is_whole;
        struct file_part scanned = {file, &part->dialect, part->has_range ? &part->range : NULL};
        TRY(ARRAY_PUSH(&group->scanner.parts, scanned, error));
    }
    scanner_rewind(&group->scanner);
    group->epoch = epoch;
    group->examples_dealt = 0;
    return true;
}

/* One at or before the slice's first window. With none, a zeroed one: the epoch's start. */
static struct seek_point find_seek_point(const struct window_reader *reader,
                                         const struct group *group, size_t slice,
                                         uint64_t first_window)
{
    const struct seek_points *seek_points = &reader->plan->files->seek_points;
    for (size_t i = 0; first_window > 0 && i < seek_points->count; i++) {
        const struct seek_point *seek_point = &seek_points->items[i];
        if (seek_point->slice == slice && seek_point->epoch == group->epoch &&
            seek_point->window <= first_window && seek_point->plan == reader->plan_hash &&
            seek_point->place.part < group->scanner.parts.count) {
            return *seek_point;
        }
    }
    return (struct seek_point){0};
}

/* The caller holds the lock of the group, which has been rewound. */
static void seek_group(const struct window_reader *reader, struct group *group,
                       const uint64_t *first_windows)
{
    struct seek_point earliest = {.place.examples = UINT64_MAX};
    for (size_t slice = group->slices.begin; slice < group->slices.end; slice++) {
        struct queue *queue = queue_of(reader, slice);
        uint64_t first = first_windows[slice - reader->plan->own.begin];
        queue->starts.count = 0;
        queue->first_window = queue->next_window = first;
        if (first == NO_WINDOW) {
            queue->ignored = UINT64_MAX;
            continue;
        }
        struct seek_point seek_point = find_seek_point(reader, group, slice, first);
        queue->ignored = seek_point.place.examples;
        queue->dealt = seek_point.window * reader->window_records;
        queue->next_start = MAX(first, seek_point.window + 1) * reader->window_records;
        earliest = seek_point.place.examples < earliest.place.examples ? seek_point : earliest;
    }
    if (earliest.window == 0) {
        return;
    }
    scanner_seek(&group->scanner, earliest.place);
    group->examples_dealt = earliest.dealt;
    if (reader->dealing == BY_BYTES) {
        uint32_t file = group->scanner.parts.items[earliest.place.part].file;
        uint64_t run = earliest.place.part_examples / CHUNK_RECORDS;
        group->run_owner = byte_shares_owner(&reader->shares, file, run);
    }
}

size_t window_reader_window_size(const struct window_reader *reader)
{
    return reader->window_records;
}

bool window_reader_begin_epoch(struct window_reader *reader, uint64_t epoch,
                               const uint64_t *first_windows, struct error *error)
{
    const struct data_plan *plan = reader->plan;
    bool is_whole = true;
    for (size_t i = 0; i < plan->own.end - plan->own.begin; i++) {
        is_whole &= first_windows[i] == 0;
    }
    arrange(plan, epoch, &reader->file_order, SLICES_MAX, 0);
    for (size_t g = 0; g < reader->group_count; g++) {
        struct group *group = &reader->groups[g];
        pthread_mutex_lock(&group->lock);
        bool ok = rewind_group(reader, group, epoch, is_whole, error);
        if (ok) {
            seek_group(reader, group, first_windows);
        }
        pthread_mutex_unlock(&group->lock);
        TRY(ok);
        make_due(reader, group);
    }
    if (is_whole && (!plan->shuffle_window || reader->dealing == BY_BYTES)) {
        reader->untried_files = 0;
    }
    return true;
}

bool window_reader_has_untried_files(const struct window_reader *reader)
{
    return reader->untried_files > 0;
}

static struct seek_point take_start(struct queue *queue)
{
    struct seek_points *starts = &queue->starts;
    if (starts->count == 0 || starts->items[0].window != queue->next_window) {
        return (struct seek_point){0};
    }
    struct seek_point start = starts->items[0];
    memmove(starts->items, starts->items + 1, --starts->count * sizeof start);
    return start;
}

/* The caller holds the group's lock. */
static bool take_window(const struct window_reader *reader, struct queue *queue,
                        struct window *window, struct error *error)
{
    struct records *records = &window->records;
    /* Reading into the spent window's memory keeps a slice with its own files to one window. */
    if (queue->waiting.list.count == 0) {
        records_clear(records);
        SWAP(struct records, *records, queue->waiting);
    }
    TRY(fill(reader, queue, error));
    SWAP(struct records, *records, queue->waiting);
    records_clear(&queue->waiting);
    for (size_t i = reader->window_records; i < records->list.count; i++) {
        const struct record *surplus = &records->list.items[i];
        TRY(records_add(&queue->waiting, *surplus, records_text(records, surplus).bytes, error));
    }
    window->start = take_start(queue);
    window->earlier_examples = queue->next_window++ == queue->first_window
                                   ? queue->first_window * reader->window_records
                                   : window->earlier_examples + window->order.count;
    uint64_t read = window->earlier_examples + records->list.count;
    window->example_share = read ? scanner_progress(&queue->group->scanner) / (double)read : 0;
    return ARRAY_RESIZE(&window->order, MIN(records->list.count, reader->window_records), error);
}

bool window_reader_next(struct window_reader *reader, uint32_t slice, struct window *window,
                        struct error *error)
{
    struct queue *queue = queue_of(reader, slice);
    struct group *group = queue->group;
    pthread_mutex_lock(&group->lock);
    uint64_t epoch = group->epoch;
    uint64_t number = queue->next_window;
    bool ok = take_window(reader, queue, window, error);
    pthread_mutex_unlock(&group->lock);
    TRY(ok);
    /* The last slice is the last to spend its window, and the others need not wait for the lock. */
    if (slice + 1 == group->slices.end && window->order.count > 0) {
        make_due(reader, group);
    }
    arrange(reader->plan, epoch, &window->order, slice, number);
    return true;
}
