#include "pserver/coordinator.h"

#include <string.h>

#include "common/base/text.h"
#include "common/cluster/declaration.h"
#include "common/store/shard.h"

enum {
    NAMED_MAX = 6
};

void coordinator_init(struct coordinator *coordinator, const char *job_name, uint32_t servers,
                      uint32_t trainers, uint64_t timeout_ms, uint64_t generation, uint64_t now_ms)
{
    *coordinator = (struct coordinator){.generation = generation,
                                        .job_name = job_name,
                                        .timeout_ms = timeout_ms,
                                        .server_count = servers,
                                        .trainer_count = trainers,
                                        .trainer_count_fixed = trainers > 0,
                                        .last_arrival_ms = now_ms};
}

void coordinator_close(struct coordinator *coordinator)
{
    ledger_close(&coordinator->ledger);
}

static bool is_trainers(const struct coordinator *coordinator, const struct seat *seat)
{
    return seat >= coordinator->trainers && seat < coordinator->trainers + TRAINERS_MAX;
}

/* Seats are numbered servers first. There is at least one trainer, even before any has come. */
static size_t seat_count(const struct coordinator *coordinator)
{
    return coordinator->server_count + MAX(coordinator->trainer_count, 1);
}

static const struct seat *seat_at(const struct coordinator *coordinator, size_t i)
{
    size_t servers = coordinator->server_count;
    return i < servers ? &coordinator->servers[i] : &coordinator->trainers[i - servers];
}

struct seat_name {
    char text[32];
};

static struct seat_name name_of(const struct coordinator *coordinator, const struct seat *seat)
{
    bool server = !is_trainers(coordinator, seat);
    struct seat_name name;
    text_format(name.text, sizeof name.text, "%s %td", server ? "pserver" : "trainer",
                seat - (server ? coordinator->servers : coordinator->trainers));
    return name;
}

static void end_job(struct coordinator *coordinator, const struct ending *ending, uint64_t now_ms)
{
    if (!coordinator->ended) {
        coordinator->ended = true;
        coordinator->ending = *ending;
        text_make_printable(coordinator->ending.reason);
        coordinator->ended_ms = now_ms;
        coordinator->waiting_for[0] = '\0';
        coordinator->version++;
    }
}

static bool has_trainer(const struct coordinator *coordinator)
{
    for (size_t i = 0; i < coordinator->trainer_count; i++) {
        if (coordinator->trainers[i].holder) {
            return true;
        }
    }
    return false;
}

static void adopt_terms(struct coordinator *coordinator, const Sounder__Beat *beat)
{
    coordinator->trainer_count = beat->trainers;
    coordinator->terms.count = 0;
    for (size_t i = 0; i < beat->n_terms; i++) {
        terms_add(&coordinator->terms, beat->terms[i]->name, beat->terms[i]->value);
    }
}

static bool match_terms(const struct terms *terms, const Sounder__Beat *beat, struct error *error)
{
    for (size_t i = 0; i < MAX(terms->count, beat->n_terms); i++) {
        const struct term *term = &terms->items[i];
        if (i >= MIN(terms->count, beat->n_terms) ||
            strcmp(term->name, beat->terms[i]->name) != 0) {
            return FAIL(error, STATUS_REFUSED,
                        "this trainer has other options than the rest; is it another build?");
        }
        if (strcmp(term->value, beat->terms[i]->value) != 0) {
            return FAIL(
                error, STATUS_REFUSED,
                "%s is \"%s\" for this trainer, but \"%s\" for the rest of the job%s", term->name,
                beat->terms[i]->value, term->value,
                strcmp(term->name, "--train") == 0 ? "; it may differ only with --split none" : "");
        }
    }
    return true;
}

/* The first trainer sets the terms. Until the start, they last only as long as some trainer does.
 */
static bool check_trainer(struct coordinator *coordinator, const Sounder__Beat *beat,
                          struct error *error)
{
    if (beat->trainers > TRAINERS_MAX || beat->id >= beat->trainers || beat->n_terms > TERMS_MAX) {
        return FAIL(error, STATUS_INVALID, "the trainer's id, count or terms are out of range");
    }
    bool first = !coordinator->gathered && !has_trainer(coordinator);
    if (beat->trainers != coordinator->trainer_count &&
        (!first || coordinator->trainer_count_fixed)) {
        return FAIL(error, STATUS_REFUSED, "--trainers is %u for this trainer, but %u for the job",
                    beat->trainers, coordinator->trainer_count);
    }
    if (first) {
        adopt_terms(coordinator, beat);
    }
    /* One that failed while starting up may have no terms, and has come only to say why. */
    return beat->ending || match_terms(&coordinator->terms, beat, error);
}

static struct seat *find_seat(struct coordinator *coordinator, const Sounder__Beat *beat,
                              struct error *error)
{
    if (!check_same_job(beat->protocol, beat->job_name, beat->servers, coordinator->job_name,
                        coordinator->server_count, error)) {
        return NULL;
    }
    if (beat->incarnation && beat->role == SOUNDER__ROLE__ROLE_TRAINER) {
        return check_trainer(coordinator, beat, error) ? &coordinator->trainers[beat->id] : NULL;
    }
    if (beat->incarnation && beat->role == SOUNDER__ROLE__ROLE_SERVER &&
        beat->id < coordinator->server_count) {
        return &coordinator->servers[beat->id];
    }
    error_set(error, STATUS_INVALID, "the beat's role, id or incarnation is out of range");
    return NULL;
}

/* A process has taken the place of one whose state the job needs. Only sync mode can go back. */
static void take_restart(struct coordinator *coordinator, const struct seat *seat, bool recoverable,
                         uint64_t now_ms)
{
    if (recoverable) {
        coordinator->outdated = !coordinator->ended;
        coordinator->version++;
        return;
    }
    struct ending ending = {EXIT_RETRY, ""};
    text_format(ending.reason, sizeof ending.reason,
                "%s was restarted after training began, so start the whole job again",
                name_of(coordinator, seat).text);
    end_job(coordinator, &ending, now_ms);
}

/* A rival for a taken seat waits until the holder either speaks, which makes the rival a double, or
 * proves dead, which makes it a restart. */
static bool contest_seat(struct coordinator *coordinator, struct visit *visit,
                         const Sounder__Beat *beat, uint64_t now_ms, struct error *error)
{
    struct seat *seat = visit->seat;
    uint64_t lease_ms = MIN(coordinator->timeout_ms / 2, LEASE_MS_MAX);
    if (seat->holder && seat->incarnation != beat->incarnation) {
        if (seat->heard_ms >= visit->arrived_ms + CONTEST_MS) {
            return FAIL(error, STATUS_REFUSED, "%s is already running; each needs its own id",
                        name_of(coordinator, seat).text);
        }
        if (now_ms < seat->heard_ms + lease_ms) {
            return true;
        }
    }
    if (!seat->incarnation) {
        coordinator->last_arrival_ms = now_ms;
    }
    bool needed = !seat->trained || seat == coordinator->trainers;
    if (coordinator->gathered && seat->incarnation != beat->incarnation && needed) {
        take_restart(coordinator, seat, !coordinator->started || !coordinator->ledger.in_use,
                     now_ms);
    }
    seat->incarnation = beat->incarnation;
    seat->holder = visit;
    return true;
}

static void check_progress(struct coordinator *coordinator)
{
    struct ledger *ledger = &coordinator->ledger;
    bool present = true;
    bool loading = false;
    bool trained = true;
    struct totals totals = {0};
    for (size_t i = 0; i < seat_count(coordinator); i++) {
        const struct seat *seat = seat_at(coordinator, i);
        present &= seat->holder != NULL;
        loading |= seat->loading;
        totals.recoveries = MAX(totals.recoveries, seat->recoveries);
        if (is_trainers(coordinator, seat)) {
            struct account *account = &ledger->accounts[seat - coordinator->trainers];
            account->closed = seat->trained;
            account->away = coordinator->started && !seat->holder;
            trained &= seat->trained;
            totals.pushes += seat->totals.pushes;
            totals.bytes_sent += seat->totals.bytes_sent;
            totals.bytes_received += seat->totals.bytes_received;
        }
    }
    coordinator->version += ledger_balance(ledger, coordinator->trainer_count);
    if (present && !coordinator->started && (!coordinator->gathered || !loading)) {
        coordinator->gathered = true;
        coordinator->started = !loading;
        coordinator->waiting_for[0] = '\0';
        coordinator->version++;
    }
    if (trained && ledger_is_delivered(ledger) && !coordinator->all_trained) {
        coordinator->all_trained = true;
        coordinator->totals = totals;
        coordinator->totals.staleness_max = ledger->staleness_max;
        coordinator->version++;
    }
}

static void take_ending(struct coordinator *coordinator, const struct seat *seat,
                        const Sounder__Beat *beat, uint64_t now_ms)
{
    if (beat->ending) {
        struct ending ending = {(int)MIN(beat->ending->exit_status, UINT8_MAX), ""};
        text_format(ending.reason, sizeof ending.reason, "%s: %s", name_of(coordinator, seat).text,
                    beat->ending->reason);
        end_job(coordinator, &ending, now_ms);
    }
}

static bool take_news(struct coordinator *coordinator, struct seat *seat, const Sounder__Beat *beat,
                      uint64_t now_ms, struct error *error)
{
    seat->heard_ms = now_ms;
    seat->left = beat->leaving;
    seat->loading = beat->loading;
    seat->recoveries = beat->recoveries;
    take_ending(coordinator, seat, beat, now_ms);
    if (beat->start && seat == coordinator->trainers) {
        coordinator->start = position_read(beat->start);
    }
    if (beat->stop_status && !coordinator->stop_status) {
        coordinator->stop_status = beat->stop_status;
        coordinator->version++;
    }
    if (beat->tally && is_trainers(coordinator, seat) && !coordinator->ended &&
        !ledger_enter(&coordinator->ledger, (uint32_t)(seat - coordinator->trainers), beat->tally,
                      error)) {
        return false;
    }
    if (beat->totals && !seat->trained) {
        seat->trained = true;
        seat->totals = totals_read(beat->totals);
        coordinator->version++; /* trainer 0 may have more steps to log */
    }
    check_progress(coordinator);
    return true;
}

bool coordinator_beat(struct coordinator *coordinator, struct visit *visit,
                      const Sounder__Beat *beat, uint64_t now_ms, struct error *error)
{
    bool stale = beat->generation && beat->generation != coordinator->generation;
    if (!coordinator_admits(visit) && !coordinator->outdated) {
        visit->arrived_ms = visit->seat ? visit->arrived_ms : now_ms;
        visit->seat = find_seat(coordinator, beat, error);
        if (!visit->seat) {
            return false;
        }
        /* It is from before pserver 0 was restarted, and its view tells it to start over. */
        if (stale && !coordinator->gathered) {
            take_ending(coordinator, visit->seat, beat, now_ms);
            if (beat->tally) {
                take_restart(coordinator, coordinator->servers, false, now_ms);
            }
        }
        if ((!stale || coordinator->ended) &&
            !contest_seat(coordinator, visit, beat, now_ms, error)) {
            return false;
        }
    }
    return coordinator->outdated || !coordinator_admits(visit) ||
           take_news(coordinator, visit->seat, beat, now_ms, error);
}

void coordinator_leave(struct coordinator *coordinator, struct visit *visit)
{
    if (coordinator_admits(visit)) {
        visit->seat->holder = NULL;
        check_progress(coordinator);
    }
}

bool coordinator_admits(const struct visit *visit)
{
    return visit->seat && visit->seat->holder == visit;
}

const Sounder__View *coordinator_view(const struct coordinator *coordinator,
                                      const struct visit *visit, struct view_message *out)
{
    Sounder__View *view = &out->message;
    sounder__view__init(view);
    view->outdated = coordinator->outdated;
    if (view->outdated) {
        return view;
    }
    view->admitted = coordinator_admits(visit);
    view->generation = coordinator->gathered ? coordinator->generation : 0;
    view->stop_status = coordinator->stop_status;
    out->start = position_write(&coordinator->start);
    view->start = coordinator->started && view->admitted ? &out->start : NULL;
    view->started = coordinator->started;
    view->trained = view->admitted && visit->seat->trained;
    view->waiting_for = (char *)coordinator->waiting_for;
    out->totals = totals_write(&coordinator->totals);
    view->totals = coordinator->all_trained ? &out->totals : NULL;
    out->ending = ending_write(&coordinator->ending);
    view->ending = coordinator->ended ? &out->ending : NULL;
    if (view->admitted && coordinator->ledger.in_use && !coordinator->all_trained &&
        is_trainers(coordinator, visit->seat)) {
        view->standing = ledger_write(
            &coordinator->ledger, (uint32_t)(visit->seat - coordinator->trainers), &out->standing);
    }
    return view;
}

/* The members that hold the job up, and since when the first of them has. */
struct laggards {
    char text[sizeof((struct coordinator *)0)->waiting_for];
    size_t count;
    uint64_t since_ms;
    bool dead; /* one of them is */
};

static void add_laggard(struct laggards *laggards, struct seat_name name, const char *state,
                        uint64_t since_ms)
{
    if (laggards->count < NAMED_MAX) {
        text_append(laggards->text, sizeof laggards->text, "%s%s (%s)", laggards->count ? ", " : "",
                    name.text, state);
    }
    laggards->count++;
    laggards->since_ms = MIN(laggards->since_ms, since_ms);
}

static struct laggards find_laggards(const struct coordinator *coordinator, struct stall stall,
                                     uint64_t now_ms)
{
    uint64_t late_ms = MIN(LATE_MS, coordinator->timeout_ms);
    struct laggards laggards = {.since_ms = now_ms};
    for (size_t i = 0; i < seat_count(coordinator); i++) {
        const struct seat *seat = seat_at(coordinator, i);
        uint64_t since_ms = seat->incarnation ? seat->heard_ms : coordinator->last_arrival_ms;
        if (now_ms >= since_ms + late_ms) {
            laggards.dead |= !seat->holder;
            const char *lost = seat->holder ? "not answering" : "disconnected";
            add_laggard(&laggards, name_of(coordinator, seat),
                        seat->incarnation ? lost : "not started", since_ms);
        } else if (seat->loading && now_ms >= coordinator->last_arrival_ms + late_ms) {
            /* That takes as long as it takes; the loader's own waits have deadlines. */
            add_laggard(&laggards, name_of(coordinator, seat), "loading the starting weights",
                        now_ms);
        }
    }
    if (laggards.count > NAMED_MAX) {
        text_append(laggards.text, sizeof laggards.text, " and %zu more",
                    laggards.count - NAMED_MAX);
    }
    if (laggards.count > 0 || !stall.stalled || now_ms < stall.since_ms + late_ms) {
        return laggards;
    }
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        struct range owned =
            shard_range((struct shard){t, coordinator->trainer_count}, stall.slices);
        if (owned.begin <= stall.slice && stall.slice < owned.end) {
            add_laggard(&laggards, name_of(coordinator, &coordinator->trainers[t]),
                        "its gradient has not come", stall.since_ms);
        }
    }
    return laggards;
}

void coordinator_tick(struct coordinator *coordinator, struct stall stall, uint64_t now_ms)
{
    if (coordinator->ended || coordinator->outdated) {
        return;
    }
    struct laggards laggards = find_laggards(coordinator, stall, now_ms);
    if (now_ms >= laggards.since_ms + coordinator->timeout_ms) {
        struct ending ending = {EXIT_RETRY, ""};
        text_format(ending.reason, sizeof ending.reason,
                    "gave up after %g s (--peer-timeout) waiting for %s",
                    (double)coordinator->timeout_ms / 1000, laggards.text);
        end_job(coordinator, &ending, now_ms);
    } else if (coordinator->stop_status && coordinator->started && laggards.dead) {
        struct ending ending = {(int)MIN(coordinator->stop_status, UINT8_MAX), ""};
        text_format(ending.reason, sizeof ending.reason,
                    "stopped without a checkpoint, for want of %s", laggards.text);
        end_job(coordinator, &ending, now_ms);
    } else if (strcmp(laggards.text, coordinator->waiting_for) != 0) {
        memcpy(coordinator->waiting_for, laggards.text, sizeof laggards.text);
        coordinator->version++;
    }
}

bool coordinator_may_exit(const struct coordinator *coordinator, uint64_t now_ms)
{
    if (!coordinator->ended) {
        return coordinator->outdated;
    }
    /* A member that is still starting up, or has yet to find a restarted pserver 0, should hear
     * too. */
    bool awaits_latecomers = coordinator->ending.exit_status < EXIT_SIGNAL_BASE;
    bool all_told = true;
    for (size_t i = 0; i < seat_count(coordinator); i++) {
        const struct seat *seat = seat_at(coordinator, i);
        all_told &= seat->incarnation ? seat->left && !seat->holder : !awaits_latecomers;
    }
    return all_told || now_ms >= coordinator->ended_ms + LINGER_MS;
}
