/* Hand number n is parsed into slot n modulo the ring's size. Dealing is serial; parsing and
 * de-duplication, which cost more, run on every thread at once. */
#include "trainer/loader/feed.h"

#include <inttypes.h>

#include "common/base/thread.h"
#include "common/data/dedup.h"

enum {
    BATCHES_AHEAD_MIN = 4
};

enum slot_state {
    FREE,
    FILLING,
    READY,
    FAILED,
    END,
    LENT
};

struct slot {
    struct batch batch; /* first, so that a batch leads back to its slot */
    enum slot_state state;
    struct error error;
};

struct parser {
    struct feed *feed;
    struct thread thread;
    struct records hand;
    struct example example;
    struct dedup dedup;
};

struct feed {
    struct data_plan plan;
    const struct patience *patience;
    atomic_bool closing;
    struct patience reading; /* gives up on a silent pipe once the feed is closing */
    size_t parser_count;
    struct parser *parsers;

    pthread_mutex_t dealing; /* guards the next three */
    struct dealer *dealer;
    uint64_t dealt;
    bool exhausted;

    struct monitor monitor; /* guards `taken` and the slots' states */
    uint64_t taken;
    bool halted;
    size_t slot_count;
    struct slot *slots;
};

static bool set_aside(struct batch *batch, size_t place, struct span line, struct error *error)
{
    if (batch->bad_places.count == 0) {
        batch->first_fault = *error;
    }
    return ARRAY_PUSH(&batch->bad_places, (uint32_t)place, error) &&
           ARRAY_APPEND(&batch->bad_text, line.bytes, line.length, error) &&
           ARRAY_PUSH(&batch->bad_text, '\n', error);
}

static bool parse_hand(struct parser *parser, struct batch *batch, struct error *error)
{
    const struct data_plan *plan = &parser->feed->plan;
    batch_clear(batch);
    for (size_t i = 0; i < parser->hand.list.count; i++) {
        const struct record *record = &parser->hand.list.items[i];
        struct span line = records_text(&parser->hand, record);
        if (format_read_line(line, record->dialect, &parser->example, batch, error)) {
            continue;
        }
        error_prefix(error, "%s:%" PRIu64, files_display_name(record->dialect->path), record->line);
        if (error->status != STATUS_INVALID || !bad_lines_are_allowed(plan->bad_lines) ||
            !set_aside(batch, i, line, error)) {
            return false;
        }
    }
    return dedup_batch(&parser->dedup, batch, plan->layout->slots, error);
}

/* The caller holds `dealing`. NULL if the feed is closing. */
static struct slot *claim_slot(struct feed *feed)
{
    struct slot *slot = &feed->slots[feed->dealt++ % feed->slot_count];
    monitor_enter(&feed->monitor);
    while (slot->state != FREE && !atomic_load(&feed->closing)) {
        monitor_wait(&feed->monitor);
    }
    bool claimed = !atomic_load(&feed->closing);
    if (claimed) {
        slot->state = FILLING;
    }
    monitor_leave(&feed->monitor);
    return claimed ? slot : NULL;
}

static void set_state(struct feed *feed, struct slot *slot, enum slot_state state)
{
    monitor_enter(&feed->monitor);
    slot->state = state;
    monitor_notify_and_leave(&feed->monitor);
}

/* Returns false once there is nothing more to do. */
static bool fill_slot(struct parser *parser)
{
    struct feed *feed = parser->feed;
    pthread_mutex_lock(&feed->dealing);
    struct slot *slot = feed->exhausted ? NULL : claim_slot(feed);
    enum slot_state state = END;
    while (slot && state == END && !dealer_is_done(feed->dealer)) {
        if (!dealer_next(feed->dealer, &parser->hand, &slot->batch.place, &slot->error)) {
            state = FAILED;
        } else if (parser->hand.list.count > 0 || !feed->plan.own_batches) {
            state = READY;
        }
    }
    feed->exhausted = state != READY;
    pthread_mutex_unlock(&feed->dealing);
    if (state == READY && !parse_hand(parser, &slot->batch, &slot->error)) {
        state = FAILED;
    }
    if (slot) {
        set_state(feed, slot, state);
    }
    return state == READY;
}

static void parse_ahead(void *context)
{
    while (fill_slot(context)) {
    }
}

struct feed *feed_create(const struct data_plan *plan, size_t threads, size_t held,
                         const struct patience *patience, struct error *error)
{
    struct feed *feed = allocate(1, sizeof *feed, error);
    if (!feed) {
        return NULL;
    }
    size_t slot_count = held + MAX(held, BATCHES_AHEAD_MIN);
    *feed =
        (struct feed){.plan = *plan,
                      .patience = patience,
                      .reading = {.timeout_ms = patience->timeout_ms, .abandoned = &feed->closing},
                      .parsers = allocate(threads, sizeof(struct parser), error),
                      .dealing = PTHREAD_MUTEX_INITIALIZER,
                      .dealer = dealer_create(plan, &feed->reading, error),
                      .monitor = MONITOR_INIT,
                      .slots = allocate(slot_count, sizeof(struct slot), error)};
    bool ok = feed->parsers && feed->dealer && feed->slots;
    feed->slot_count = ok ? slot_count : 0;
    while (ok && feed->parser_count < threads) {
        struct parser *parser = &feed->parsers[feed->parser_count++];
        parser->feed = feed;
        ok = thread_start(&parser->thread, "parse", parse_ahead, parser, error);
    }
    if (!ok) {
        feed_destroy(feed);
        return NULL;
    }
    return feed;
}

void feed_destroy(struct feed *feed)
{
    if (!feed) {
        return;
    }
    monitor_enter(&feed->monitor);
    atomic_store(&feed->closing, true);
    monitor_notify_and_leave(&feed->monitor);
    for (size_t i = 0; i < feed->parser_count; i++) {
        thread_join(&feed->parsers[i].thread);
        records_close(&feed->parsers[i].hand);
        example_close(&feed->parsers[i].example);
        dedup_close(&feed->parsers[i].dedup);
    }
    for (size_t i = 0; i < feed->slot_count; i++) {
        batch_close(&feed->slots[i].batch);
    }
    dealer_destroy(feed->dealer);
    free(feed->parsers);
    free(feed->slots);
    free(feed);
}

bool feed_take(struct feed *feed, enum feed_wait wait, struct batch **batch, struct error *error)
{
    *batch = NULL;
    monitor_enter(&feed->monitor);
    bool ok;
    while ((ok = patience_holds(feed->patience, error)) && !feed->halted) {
        struct slot *slot = &feed->slots[feed->taken % feed->slot_count];
        if (slot->state == READY) {
            slot->state = LENT;
            feed->taken++;
            *batch = &slot->batch;
        } else if (slot->state == FAILED) {
            *error = slot->error;
            ok = false;
        } else if (slot->state != END && wait == FEED_WAIT) {
            monitor_wait_for(&feed->monitor, WAIT_CHECK_MS);
            continue;
        }
        break;
    }
    monitor_leave(&feed->monitor);
    return ok && (!*batch || !bad_lines_are_allowed(feed->plan.bad_lines) ||
                  bad_lines_take(feed->plan.bad_lines, *batch, error));
}

void feed_release(struct feed *feed, struct batch *batch)
{
    set_state(feed, (struct slot *)batch, FREE);
}

/* The caller is in the monitor. */
static bool has_ready(const struct feed *feed, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enum slot_state state = feed->slots[(feed->taken + i) % feed->slot_count].state;
        if (state != READY) {
            return state == FAILED || state == END;
        }
    }
    return true;
}

bool feed_await(struct feed *feed, size_t count, uint64_t timeout_ms)
{
    uint64_t until_ms = clock_ms() + timeout_ms;
    monitor_enter(&feed->monitor);
    for (uint64_t now_ms; !has_ready(feed, count) && (now_ms = clock_ms()) < until_ms;) {
        monitor_wait_for(&feed->monitor, until_ms - now_ms);
    }
    bool ready = has_ready(feed, count);
    monitor_leave(&feed->monitor);
    return ready || !patience_holds(feed->patience, &(struct error){0});
}

void feed_halt(struct feed *feed)
{
    monitor_enter(&feed->monitor);
    feed->halted = true;
    monitor_notify_and_leave(&feed->monitor);
}
