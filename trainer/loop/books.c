#include "trainer/loop/books.h"

#include "common/base/random.h"
#include "common/cluster/ledger.h"

enum {
    NEWS_MS = 20
};

/* What the coordinator would keep. */
struct lone_books {
    struct monitor monitor;
    struct tally tally;
    struct ledger ledger;
    struct tally_message beat;
    struct standing_message view;
};

struct books {
    struct fate *fate;
    struct lone_books *lone; /* NULL in a cluster */
    struct monitor *monitor; /* guards the rest */
    struct tally *tally;
    uint64_t first; /* the tally's number for batch 0 */
    struct reach limit;
    uint64_t wanted_epoch;
    bool at_limit;
    bool retired;
    bool urgent; /* the clerk should not wait */
};

struct books *books_create(struct fate *fate, struct range slices, const struct position *start,
                           struct error *error)
{
    struct books *books = allocate(1, sizeof *books, error);
    struct lone_books *lone = fate->member ? NULL : allocate(1, sizeof *lone, error);
    if (!books || (!fate->member && !lone)) {
        free(books);
        free(lone);
        return NULL;
    }
    *books = (struct books){fate, lone, .limit = {UINT64_MAX, UINT64_MAX}};
    if (lone) {
        lone->monitor = MONITOR_INIT;
        lone->tally.max_staleness = UINT64_MAX;
        tally_open(&lone->tally, slices, start, start->steps);
        ledger_open(&lone->ledger, 1, start);
        books->monitor = &lone->monitor;
        books->tally = &lone->tally;
    } else {
        books->tally = member_tally(fate->member, &books->monitor);
    }
    books->first = books->tally->bookmark.begun;
    return books;
}

void books_destroy(struct books *books)
{
    if (books && books->lone) {
        tally_close(&books->lone->tally);
        ledger_close(&books->lone->ledger);
        free(books->lone);
    }
    free(books);
}

/* The caller is in the monitor. */
static void post(struct books *books, bool urgent)
{
    if (books->fate->member) {
        member_post_tally(books->fate->member, urgent);
    }
}

/* Likewise. */
static void wake_clerk(struct books *books)
{
    books->urgent = true;
    pthread_cond_broadcast(&books->monitor->changed);
}

static bool is_past_limit(struct books *books, uint64_t number, struct flight flight)
{
    if (flight.epoch >= books->limit.epoch && flight.epoch > books->wanted_epoch) {
        books->wanted_epoch = flight.epoch;
        books->at_limit = true;
        wake_clerk(books);
    }
    return number >= books->limit.steps ||
           (flight.epoch >= books->limit.epoch && number >= books->tally->bookmark.begun);
}

static bool is_held(struct books *books, uint64_t number, struct flight flight)
{
    return is_past_limit(books, number, flight) || !tally_permits(books->tally, number);
}

static bool begin(struct books *books, uint64_t number, struct flight flight, struct error *error)
{
    if (number + 1 == books->limit.steps) {
        books->at_limit = true;
        wake_clerk(books);
    }
    return bookmark_begin(&books->tally->bookmark, number, flight, error);
}

bool books_try_begin(struct books *books, uint64_t batch, struct flight flight, bool *begun,
                     struct error *error)
{
    monitor_enter(books->monitor);
    *begun = !is_held(books, books->first + batch, flight);
    bool ok = !*begun || begin(books, books->first + batch, flight, error);
    monitor_leave(books->monitor);
    return ok;
}

/* Only a slow trainer has its deadline here. The clerks keep that of a pause, and the coordinator
 * that of a trainer that it names. */
bool books_begin(struct books *books, uint64_t batch, struct flight flight, struct error *error)
{
    const struct patience *patience = fate_patience(books->fate);
    struct tally *tally = books->tally;
    uint64_t number = books->first + batch;
    struct wait wait = wait_begin(patience);
    bool ok = true;
    monitor_enter(books->monitor);
    while (ok && is_held(books, number, flight)) {
        uint64_t slowest = tally->slowest;
        monitor_wait_for(books->monitor, WAIT_CHECK_MS);
        if (books->lone || tally->pause || is_past_limit(books, number, flight) ||
            tally->slowest != slowest || atomic_load(patience->held_up)) {
            wait = wait_begin(patience);
        }
        char whom[64];
        text_format(whom, sizeof whom, "trainer %u (too many batches behind)",
                    tally->slowest_trainer);
        ok = wait_continue(&wait, whom, error);
    }
    ok = ok && begin(books, number, flight, error);
    monitor_leave(books->monitor);
    return ok;
}

bool books_finish(struct books *books, uint64_t batch, struct loss loss, struct error *error)
{
    monitor_enter(books->monitor);
    bool ok = tally_add_batch(books->tally, books->first + batch, loss, error);
    post(books, books->tally->max_staleness != UINT64_MAX);
    monitor_leave(books->monitor);
    return ok;
}

void books_apply(struct books *books, uint64_t batch)
{
    monitor_enter(books->monitor);
    bookmark_apply(&books->tally->bookmark, books->first + batch);
    if (books->tally->pause) {
        wake_clerk(books);
    }
    monitor_leave(books->monitor);
}

void books_settle(struct books *books)
{
    struct bookmark *bookmark = &books->tally->bookmark;
    monitor_enter(books->monitor);
    if (bookmark->settled != bookmark->applied) {
        bookmark_settle(bookmark);
        post(books, books->tally->pause != 0);
        if (books->tally->pause) {
            wake_clerk(books);
        }
    }
    monitor_leave(books->monitor);
}

void books_retire(struct books *books, uint64_t epoch)
{
    monitor_enter(books->monitor);
    bookmark_reach_epoch(&books->tally->bookmark, epoch);
    bookmark_settle(&books->tally->bookmark);
    books->retired = true;
    wake_clerk(books);
    monitor_leave(books->monitor);
}

/* Beats and views until there is nothing more to say, as the member and the coordinator would. */
static bool keep_own_ledger(struct lone_books *lone, struct error *error)
{
    bool ok = true;
    for (bool urgent = true; ok && urgent;) {
        ok = ledger_enter(&lone->ledger, 0, tally_write(&lone->tally, &lone->beat), error);
        lone->ledger.pause_wanted = lone->tally.pause_wanted;
        if (ledger_balance(&lone->ledger)) {
            pthread_cond_broadcast(&lone->monitor.changed);
        }
        ok = ok &&
             tally_read(&lone->tally, ledger_write(&lone->ledger, 0, &lone->view), &urgent, error);
    }
    return ok;
}

bool books_await_news(struct books *books, struct books_news *news, struct error *error)
{
    struct tally *tally = books->tally;
    monitor_enter(books->monitor);
    if (tally->steps_logged != tally->steps.first) {
        tally->steps_logged = tally->steps.first;
        post(books, books->retired || tally->pause);
    } else if (!books->urgent && tally->steps.first == tally->steps_received) {
        monitor_wait_for(books->monitor, NEWS_MS);
    }
    books->urgent = false;
    bool ok = !books->lone || keep_own_ledger(books->lone, error);

    news->step_count = 0;
    while (news->step_count < BOOKS_STEPS_MAX &&
           loss_queue_pop(&tally->steps, &news->steps[news->step_count])) {
        news->step_count++;
    }
    gauge_set(GAUGE_STEP, (double)tally->finished);
    gauge_set(GAUGE_QUEUE_DEPTH,
              (double)(tally->finished - MIN(tally->bookmark.applied, tally->finished)));
    gauge_set(GAUGE_STALENESS, (double)(tally->finished - MIN(tally->slowest, tally->finished)));
    news->retired = books->retired && (!books->lone || tally->steps.first == tally->finished);
    news->pausing = tally->pause || tally->pause_wanted;
    news->drained = tally->bookmark.applied == tally->bookmark.begun;
    news->at_limit = books->at_limit || tally->steps.first >= books->limit.steps;
    news->has_cut = tally->pause_wanted && tally->cut_pause == tally->pause_wanted &&
                    tally->steps.first >= tally->cut.steps;
    monitor_leave(books->monitor);
    return ok && patience_holds(fate_patience(books->fate), error);
}

struct reach books_reach(struct books *books)
{
    monitor_enter(books->monitor);
    struct reach reach = {MAX(books->tally->bookmark.begun, books->tally->steps.first),
                          books->wanted_epoch};
    monitor_leave(books->monitor);
    return reach;
}

void books_set_limit(struct books *books, struct reach limit)
{
    monitor_enter(books->monitor);
    books->limit = limit;
    books->at_limit = books->wanted_epoch >= limit.epoch;
    monitor_leave(books->monitor);
}

void books_ask_pause(struct books *books, bool pause)
{
    monitor_enter(books->monitor);
    books->tally->pause_wanted = pause ? random_identity() : 0;
    post(books, true);
    wake_clerk(books);
    monitor_leave(books->monitor);
}

void books_read_cut(struct books *books, struct position *cut)
{
    monitor_enter(books->monitor);
    *cut = books->tally->cut;
    monitor_leave(books->monitor);
}
