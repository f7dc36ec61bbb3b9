#include "pserver/coordinator.h"

#include <string.h>

#include "common/base/text.h"
#include "common/cluster/declaration.h"
#include "pserver/laggards.h"
#include "pserver/roster.h"
#include "pserver/seats.h"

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

static void take_restart(struct coordinator *coordinator, struct seat *seat)
{
    totals_add_traffic(&coordinator->retired, &seat->totals);
    seat->totals = (struct totals){0};
    if (outlives(coordinator, seat)) {
        ledger_replace(&coordinator->ledger, (uint32_t)(seat - coordinator->trainers));
        seat->replaced = true;
        coordinator->retired.recoveries++;
    } else if (is_needed(coordinator, seat)) {
        coordinator->outdated = !coordinator->ended;
        coordinator->version++;
    }
}

static uint64_t lease_ms(const struct coordinator *coordinator)
{
    return MIN(coordinator->timeout_ms / 2, LEASE_MS_MAX);
}

/* A rival for a taken seat waits until the holder either speaks, which makes the rival a double, or
 * proves dead, which makes it a restart. */
static bool contest_seat(struct coordinator *coordinator, struct visit *visit,
                         const Sounder__Beat *beat, uint64_t now_ms, struct error *error)
{
    struct seat *seat = visit->seat;

    if (seat->holder && seat->incarnation != beat->incarnation) {
        if (seat->heard_ms >= visit->arrived_ms + CONTEST_MS) {
            return FAIL(error, STATUS_REFUSED, "%s is already running; each needs its own id",
                        name_of(coordinator, seat).text);
        }
        if (now_ms < seat->heard_ms + lease_ms(coordinator)) {
            return true;
        }
    }
    if (!seat->incarnation) {
        coordinator->last_arrival_ms = now_ms;
    }
    if (coordinator->gathered && seat->incarnation != beat->incarnation) {
        take_restart(coordinator, seat);
    }
    seat->incarnation = beat->incarnation;
    seat->holder = visit;
    return true;
}

static void add_up_totals(struct coordinator *coordinator)
{
    struct totals *totals = &coordinator->totals;
    *totals = coordinator->start.totals;
    for (size_t i = 0; i < seat_count(coordinator); i++) {
        const struct seat *seat = seat_at(coordinator, i);
        totals->recoveries = MAX(totals->recoveries, seat->recoveries);
        totals_add_traffic(totals, &seat->totals);
    }
    totals_add_traffic(totals, &coordinator->retired);
    totals->recoveries += coordinator->retired.recoveries;
    totals->repeated_batches += coordinator->ledger.repeated_batches;
    totals->staleness_max = MAX(totals->staleness_max, coordinator->ledger.staleness_max);
}

static void check_start(struct coordinator *coordinator, uint64_t now_ms)
{
    bool present = true;
    bool loading = false;
    for (size_t i = 0; i < seat_count(coordinator); i++) {
        present &= seat_at(coordinator, i)->holder != NULL;
        loading |= seat_at(coordinator, i)->loading;
    }
    if (!present || (coordinator->gathered && loading)) {
        return;
    }
    coordinator->gathered = true;
    roster_compare_kernels(coordinator, coordinator->warning, sizeof coordinator->warning);
    coordinator->started = !loading;
    coordinator->started_ms = now_ms;
    coordinator->waiting_for[0] = '\0';
    coordinator->version++;
    if (coordinator->started && coordinator->keeps_ledger) {
        ledger_open(&coordinator->ledger, coordinator->trainer_count, &coordinator->start);
    }
}

static void check_progress(struct coordinator *coordinator)
{
    struct ledger *ledger = &coordinator->ledger;
    bool trained = coordinator->started;
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        const struct seat *seat = &coordinator->trainers[t];
        ledger->accounts[t].closed = seat->trained;
        ledger->accounts[t].away = !seat->holder || seat->silent;
        trained &= seat->trained;
    }
    coordinator->version += ledger_balance(ledger);
    add_up_totals(coordinator);
    if (trained && ledger_is_delivered(ledger) && !coordinator->all_trained) {
        coordinator->all_trained = true;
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

static bool take_trainers_news(struct coordinator *coordinator, struct seat *seat,
                               const Sounder__Beat *beat, struct error *error)
{
    uint32_t trainer = (uint32_t)(seat - coordinator->trainers);
    if (!coordinator->started) {
        coordinator->keeps_ledger = beat->tally != NULL;
        if (beat->start && trainer == 0) {
            position_read(&coordinator->start, beat->start);
        }
        return true;
    }
    seat->totals = totals_read(beat->totals);
    if (beat->tally && beat->started && coordinator->keeps_ledger && !coordinator->ended) {
        if (!ledger_enter(&coordinator->ledger, trainer, beat->tally, error)) {
            return false;
        }
        if (trainer == 0) {
            coordinator->ledger.pause_wanted = beat->tally->pause_wanted;
        }
    }
    if (beat->trained && !seat->trained) {
        seat->trained = true;
        coordinator->version++; /* trainer 0 may have more steps to log */
    }
    return true;
}

static bool take_news(struct coordinator *coordinator, struct seat *seat, const Sounder__Beat *beat,
                      uint64_t now_ms, struct error *error)
{
    seat->heard_ms = now_ms;
    seat->silent = false;
    seat->left = beat->leaving;
    seat->loading = beat->loading && !coordinator->started;
    seat->started = beat->started;
    seat->recoveries = beat->recoveries;
    roster_note(seat, beat);
    take_ending(coordinator, seat, beat, now_ms);
    if (beat->stop_status && !coordinator->stop_status) {
        coordinator->stop_status = beat->stop_status;
        coordinator->version++;
    }
    if (is_trainers(coordinator, seat) && beat->started && !seat->trained) {
        coordinator->training_ms = now_ms - coordinator->started_ms;
    }
    if (is_trainers(coordinator, seat) && !take_trainers_news(coordinator, seat, beat, error)) {
        return false;
    }
    if (!coordinator->started) {
        check_start(coordinator, now_ms);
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
        }
        if ((!stale || coordinator->ended) &&
            !contest_seat(coordinator, visit, beat, now_ms, error)) {
            return false;
        }
    }
    return coordinator->outdated || !coordinator_admits(visit) ||
           take_news(coordinator, visit->seat, beat, now_ms, error);
}

bool coordinator_take_tally(struct coordinator *coordinator, const Sounder__Tally *tally,
                            struct error *error)
{
    bool current = coordinator->keeps_ledger && coordinator->started &&
                   tally->trainer < coordinator->trainer_count &&
                   coordinator->trainers[tally->trainer].incarnation == tally->incarnation;
    return !current || ledger_enter(&coordinator->ledger, tally->trainer, tally, error);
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
    view->started = coordinator->started;
    view->waiting_for = (char *)coordinator->waiting_for;
    view->warning = (char *)coordinator->warning;
    out->totals = totals_write(&coordinator->totals);
    view->totals = &out->totals;
    view->all_trained = coordinator->all_trained;
    out->ending = ending_write(&coordinator->ending);
    view->ending = coordinator->ended ? &out->ending : NULL;
    if (!view->admitted || !view->started) {
        return view;
    }

    const struct seat *seat = visit->seat;
    const struct ledger *ledger = outlives(coordinator, seat) ? &coordinator->ledger : NULL;
    view->trained = seat->trained;
    view->replaces = seat->replaced;
    if (!seat->started) {
        view->start = ledger ? ledger_write_start(ledger, &out->start)
                             : position_write(&coordinator->start, &out->start);
        view->start->seconds += (double)coordinator->training_ms / 1000;
    }
    if (ledger) {
        view->standing =
            ledger_write(ledger, (uint32_t)(seat - coordinator->trainers), &out->standing);
    }
    return view;
}

void coordinator_tick(struct coordinator *coordinator, struct stall stall, uint64_t now_ms)
{
    if (coordinator->ended || coordinator->outdated) {
        return;
    }
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        struct seat *seat = &coordinator->trainers[t];
        seat->silent = now_ms >= seat->heard_ms + lease_ms(coordinator);
        seat->gauges[GAUGE_SPEED] *= now_ms < seat->heard_ms + LATE_MS;
    }
    check_progress(coordinator);
    struct laggards laggards = laggards_find(coordinator, stall, now_ms);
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
