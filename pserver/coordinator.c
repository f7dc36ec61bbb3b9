/* A job has a fixed set of members, and at most one connection holds each member's id. A new
 * process takes an id only once the holder has gone, or has been silent for a whole lease.
 *
 * The processes that have all joined make one generation. When one is replaced, either the job's
 * progress has all that the successor needs (a trainer outside sync mode) and the job goes on, or
 * the generation ends and every member starts over from the last checkpoint. So no process trains
 * against a pserver that has lost its state.
 *
 * Heartbeats and cluster states hold whole states, so losing or repeating one does no harm. The
 * first ending stands, and coordinator_tick() makes one once a wait has lasted --peer-timeout.
 * tests/unit/simulation.h runs these rules against crashes and late messages. */
#include "pserver/coordinator.h"

#include <assert.h>
#include <string.h>

#include "common/base/text.h"
#include "common/cluster/declaration.h"
#include "pserver/job_status.h"
#include "pserver/members.h"
#include "pserver/stragglers.h"

void coordinator_init(struct coordinator *coordinator, const char *job_name, uint32_t servers,
                      uint32_t trainers, uint64_t timeout_ms, uint64_t generation, uint64_t now_ms)
{
    assert(generation != 0 && servers <= SERVERS_MAX && trainers <= TRAINERS_MAX);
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
    job_progress_close(&coordinator->job_progress);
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

static void adopt_signature(struct coordinator *coordinator, const Sounder__Beat *heartbeat)
{
    coordinator->trainer_count = heartbeat->trainers;
    coordinator->signature.count = 0;
    for (size_t i = 0; i < heartbeat->n_terms; i++) {
        signature_add(&coordinator->signature, heartbeat->terms[i]->name,
                      heartbeat->terms[i]->value);
    }
}

static bool match_signature(const struct config_signature *signature,
                            const Sounder__Beat *heartbeat, struct error *error)
{
    for (size_t i = 0; i < MAX(signature->count, heartbeat->n_terms); i++) {
        const struct signature_entry *entry = &signature->items[i];
        if (i >= MIN(signature->count, heartbeat->n_terms) ||
            strcmp(entry->name, heartbeat->terms[i]->name) != 0) {
            return FAIL(error, STATUS_REFUSED,
                        "this trainer has other options than the rest; is it another build?");
        }
        if (strcmp(entry->value, heartbeat->terms[i]->value) != 0) {
            return FAIL(error, STATUS_REFUSED,
                        "%s is \"%s\" for this trainer, but \"%s\" for the rest of the job",
                        entry->name, heartbeat->terms[i]->value, entry->value);
        }
    }
    return true;
}

/* The first trainer sets the config signature. Until all have joined, it lasts only as long as some
 * trainer does. */
static bool check_trainer(struct coordinator *coordinator, const Sounder__Beat *heartbeat,
                          struct error *error)
{
    if (heartbeat->trainers > TRAINERS_MAX || heartbeat->id >= heartbeat->trainers ||
        heartbeat->n_terms > SIGNATURE_ENTRIES_MAX) {
        return FAIL(error, STATUS_INVALID, "the trainer's id, count or options are out of range");
    }
    bool first = !coordinator->all_joined && !has_trainer(coordinator);
    if (heartbeat->trainers != coordinator->trainer_count &&
        (!first || coordinator->trainer_count_fixed)) {
        return FAIL(error, STATUS_REFUSED, "--trainers is %u for this trainer, but %u for the job",
                    heartbeat->trainers, coordinator->trainer_count);
    }
    if (first) {
        adopt_signature(coordinator, heartbeat);
    }
    /* One that failed while starting up may have no signature, and has come only to say why. */
    return heartbeat->ending || match_signature(&coordinator->signature, heartbeat, error);
}

static struct member_record *find_member(struct coordinator *coordinator,
                                         const Sounder__Beat *heartbeat, struct error *error)
{
    if (!check_same_job(heartbeat->protocol, heartbeat->job_name, heartbeat->servers,
                        coordinator->job_name, coordinator->server_count, error)) {
        return NULL;
    }
    if (heartbeat->incarnation && heartbeat->role == SOUNDER__ROLE__ROLE_TRAINER) {
        return check_trainer(coordinator, heartbeat, error) ? &coordinator->trainers[heartbeat->id]
                                                            : NULL;
    }
    if (heartbeat->incarnation && heartbeat->role == SOUNDER__ROLE__ROLE_SERVER &&
        heartbeat->id < coordinator->server_count) {
        return &coordinator->servers[heartbeat->id];
    }
    error_set(error, STATUS_INVALID, "the heartbeat's role, id or incarnation is out of range");
    return NULL;
}

static void take_restart(struct coordinator *coordinator, struct member_record *member)
{
    assert(coordinator->all_joined);
    totals_add_traffic(&coordinator->retired, &member->totals);
    member->totals = (struct totals){0};
    if (is_replaceable(coordinator, member)) {
        job_progress_replace(&coordinator->job_progress,
                             (uint32_t)(member - coordinator->trainers));
        member->replaced = true;
        coordinator->retired.recoveries++;
    } else if (is_needed(coordinator, member)) {
        coordinator->outdated = !coordinator->ended;
        coordinator->version++;
    }
}

static uint64_t lease_ms(const struct coordinator *coordinator)
{
    return MIN(coordinator->timeout_ms / 2, LEASE_MS_MAX);
}

/* A rival for a taken id waits until the holder either speaks, which makes the rival a double, or
 * proves dead, which makes it a restart. */
static bool claim_id(struct coordinator *coordinator, struct connection *connection,
                     const Sounder__Beat *heartbeat, uint64_t now_ms, struct error *error)
{
    struct member_record *member = connection->member;

    if (member->holder && member->incarnation != heartbeat->incarnation) {
        if (member->heard_ms >= connection->arrived_ms + CONTEST_MS) {
            return FAIL(error, STATUS_REFUSED, "%s is already running; each needs its own id",
                        name_of(coordinator, member).text);
        }
        if (now_ms < member->heard_ms + lease_ms(coordinator)) {
            return true;
        }
    }
    if (!member->incarnation) {
        coordinator->last_arrival_ms = now_ms;
    }
    if (coordinator->all_joined && member->incarnation != heartbeat->incarnation) {
        take_restart(coordinator, member);
    }
    member->incarnation = heartbeat->incarnation;
    member->holder = connection;
    return true;
}

static void add_up_totals(struct coordinator *coordinator)
{
    struct totals *totals = &coordinator->totals;
    *totals = coordinator->start.totals;
    for (size_t i = 0; i < member_count(coordinator); i++) {
        const struct member_record *member = member_at(coordinator, i);
        totals->recoveries = MAX(totals->recoveries, member->recoveries);
        totals_add_traffic(totals, &member->totals);
    }
    totals_add_traffic(totals, &coordinator->retired);
    totals->recoveries += coordinator->retired.recoveries;
    totals->repeated_batches += coordinator->job_progress.repeated_batches;
    totals->staleness_max = MAX(totals->staleness_max, coordinator->job_progress.staleness_max);
}

static void check_start(struct coordinator *coordinator, uint64_t now_ms)
{
    assert(!coordinator->started);
    bool present = true;
    bool loading = false;
    for (size_t i = 0; i < member_count(coordinator); i++) {
        present &= member_at(coordinator, i)->holder != NULL;
        loading |= member_at(coordinator, i)->loading;
    }
    if (!present || (coordinator->all_joined && loading)) {
        return;
    }
    coordinator->all_joined = true;
    job_status_compare_kernels(coordinator, coordinator->warning, sizeof coordinator->warning);
    coordinator->started = !loading;
    coordinator->started_ms = now_ms;
    coordinator->waiting_for[0] = '\0';
    coordinator->version++;
    if (coordinator->started && coordinator->tracks_progress) {
        job_progress_open(&coordinator->job_progress, coordinator->trainer_count,
                          &coordinator->start);
    }
}

static void check_progress(struct coordinator *coordinator, uint64_t now_ms)
{
    struct job_progress *progress = &coordinator->job_progress;
    bool trained = coordinator->started;
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        const struct member_record *member = &coordinator->trainers[t];
        progress->records[t].closed = member->trained;
        progress->records[t].away = !member->holder || member->silent;
        trained &= member->trained;
    }
    coordinator->version += job_progress_refresh(progress, now_ms);
    add_up_totals(coordinator);
    if (trained && job_progress_is_delivered(progress) && !coordinator->all_trained) {
        coordinator->all_trained = true;
        coordinator->version++;
    }
}

static void take_ending(struct coordinator *coordinator, const struct member_record *member,
                        const Sounder__Beat *heartbeat, uint64_t now_ms)
{
    if (heartbeat->ending) {
        struct ending ending = {(int)MIN(heartbeat->ending->exit_status, UINT8_MAX), ""};
        text_format(ending.reason, sizeof ending.reason, "%s: %s",
                    name_of(coordinator, member).text, heartbeat->ending->reason);
        end_job(coordinator, &ending, now_ms);
    }
}

static bool take_trainer_news(struct coordinator *coordinator, struct member_record *member,
                              const Sounder__Beat *heartbeat, uint64_t now_ms, struct error *error)
{
    uint32_t trainer = (uint32_t)(member - coordinator->trainers);
    if (heartbeat->started && !member->trained) {
        coordinator->training_ms = now_ms - coordinator->started_ms;
    }
    if (!coordinator->started) {
        coordinator->tracks_progress = heartbeat->tally != NULL;
        if (heartbeat->start && trainer == 0) {
            position_read(&coordinator->start, heartbeat->start);
        }
        return true;
    }
    member->totals = totals_read(heartbeat->totals);
    if (heartbeat->tally && heartbeat->started && coordinator->tracks_progress &&
        !coordinator->ended) {
        TRY(job_progress_add_report(&coordinator->job_progress, trainer, heartbeat->tally, error));
        if (trainer == 0) {
            coordinator->job_progress.pause_wanted = heartbeat->tally->pause_wanted;
        }
    }
    if (heartbeat->trained && !member->trained) {
        member->trained = true;
        coordinator->version++; /* trainer 0 may have more steps to log */
    }
    return true;
}

static void take_io_news(struct coordinator *coordinator, struct member_record *member,
                         const Sounder__Beat *heartbeat, uint64_t now_ms)
{
    if (heartbeat->io_progress != member->io_progress) {
        member->io_progress = heartbeat->io_progress;
        coordinator->job_io_progress++;
        coordinator->server_io_progress += !is_trainer(coordinator, member);
        coordinator->io_progress_ms = now_ms;
    }
    text_format(member->blocked_in, sizeof member->blocked_in, "%s", heartbeat->blocked_in);
    text_make_printable(member->blocked_in);
}

static bool take_news(struct coordinator *coordinator, struct member_record *member,
                      const Sounder__Beat *heartbeat, uint64_t now_ms, struct error *error)
{
    assert(member->holder && !coordinator->outdated);
    member->heard_ms = now_ms;
    member->silent = false;
    member->left = heartbeat->leaving;
    member->loading = heartbeat->loading && !coordinator->started;
    member->started = heartbeat->started;
    member->recoveries = heartbeat->recoveries;
    job_status_record(member, heartbeat);
    take_io_news(coordinator, member, heartbeat, now_ms);
    take_ending(coordinator, member, heartbeat, now_ms);
    if (heartbeat->stop_status && !coordinator->stop_status) {
        coordinator->stop_status = heartbeat->stop_status;
        coordinator->version++;
    }
    if (is_trainer(coordinator, member)) {
        TRY(take_trainer_news(coordinator, member, heartbeat, now_ms, error));
    }
    if (!coordinator->started) {
        check_start(coordinator, now_ms);
    }
    check_progress(coordinator, now_ms);
    return true;
}

bool coordinator_heartbeat(struct coordinator *coordinator, struct connection *connection,
                           const Sounder__Beat *heartbeat, uint64_t now_ms, struct error *error)
{
    bool stale = heartbeat->generation && heartbeat->generation != coordinator->generation;
    if (!coordinator_admits(connection) && !coordinator->outdated) {
        connection->arrived_ms = connection->member ? connection->arrived_ms : now_ms;
        connection->member = find_member(coordinator, heartbeat, error);
        TRY(connection->member);
        /* It is from before pserver 0 was restarted, and the cluster state tells it to start over.
         */
        if (stale && !coordinator->all_joined) {
            take_ending(coordinator, connection->member, heartbeat, now_ms);
        }
        if (!stale || coordinator->ended) {
            TRY(claim_id(coordinator, connection, heartbeat, now_ms, error));
        }
    }
    if (coordinator->outdated || !coordinator_admits(connection)) {
        return true;
    }
    return take_news(coordinator, connection->member, heartbeat, now_ms, error);
}

bool coordinator_take_report(struct coordinator *coordinator, const Sounder__Tally *report,
                             struct error *error)
{
    bool current = coordinator->tracks_progress && coordinator->started &&
                   report->trainer < coordinator->trainer_count &&
                   coordinator->trainers[report->trainer].incarnation == report->incarnation;
    return !current ||
           job_progress_add_report(&coordinator->job_progress, report->trainer, report, error);
}

void coordinator_leave(struct coordinator *coordinator, struct connection *connection,
                       uint64_t now_ms)
{
    if (coordinator_admits(connection)) {
        connection->member->holder = NULL;
        check_progress(coordinator, now_ms);
    }
}

bool coordinator_admits(const struct connection *connection)
{
    return connection->member && connection->member->holder == connection;
}

struct state_version coordinator_state_version(const struct coordinator *coordinator,
                                               const struct connection *connection)
{
    struct state_version version = {coordinator->version, 0};
    if (coordinator_admits(connection) && is_replaceable(coordinator, connection->member)) {
        version.granted = job_progress_granted(
            &coordinator->job_progress, (uint32_t)(connection->member - coordinator->trainers));
    }
    return version;
}

const Sounder__View *coordinator_cluster_state(const struct coordinator *coordinator,
                                               const struct connection *connection,
                                               struct cluster_state_message *out)
{
    Sounder__View *state = &out->message;
    sounder__view__init(state);
    state->outdated = coordinator->outdated;
    if (state->outdated) {
        return state;
    }
    state->admitted = coordinator_admits(connection);
    state->generation = coordinator->all_joined ? coordinator->generation : 0;
    state->stop_status = coordinator->stop_status;
    state->started = coordinator->started;
    state->waiting_for = (char *)coordinator->waiting_for;
    state->warning = (char *)coordinator->warning;
    state->job_io_progress = coordinator->job_io_progress;
    state->server_io_progress = coordinator->server_io_progress;
    out->totals = totals_write(&coordinator->totals);
    state->totals = &out->totals;
    state->all_trained = coordinator->all_trained;
    out->ending = ending_write(&coordinator->ending);
    state->ending = coordinator->ended ? &out->ending : NULL;
    if (!state->admitted || !state->started) {
        return state;
    }

    const struct member_record *member = connection->member;
    const struct job_progress *progress =
        is_replaceable(coordinator, member) ? &coordinator->job_progress : NULL;
    state->trained = member->trained;
    state->replaces = member->replaced;
    state->gradient_staleness_median =
        coordinator->servers[0].gauges[GAUGE_GRADIENT_STALENESS_MEDIAN];
    state->gradient_staleness_max = coordinator->servers[0].gauges[GAUGE_GRADIENT_STALENESS_MAX];
    if (!member->started) {
        state->start = progress ? job_progress_write_start(progress, &out->start)
                                : position_write(&coordinator->start, &out->start);
        state->start->seconds += (double)coordinator->training_ms / 1000;
    }
    if (progress) {
        state->standing = job_progress_write(progress, (uint32_t)(member - coordinator->trainers),
                                             &out->progress);
    }
    return state;
}

void coordinator_tick(struct coordinator *coordinator, struct stall stall, uint64_t now_ms)
{
    if (coordinator->ended || coordinator->outdated) {
        return;
    }
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        struct member_record *member = &coordinator->trainers[t];
        member->silent = now_ms >= member->heard_ms + lease_ms(coordinator);
        member->gauges[GAUGE_SPEED] *= now_ms < member->heard_ms + LATE_MS;
    }
    check_progress(coordinator, now_ms);
    struct stragglers stragglers = stragglers_find(coordinator, stall, now_ms);
    if (now_ms >= stragglers.since_ms + coordinator->timeout_ms) {
        struct ending ending = {EXIT_RETRY, ""};
        text_format(ending.reason, sizeof ending.reason,
                    "gave up after %g s (--peer-timeout) waiting for %s",
                    (double)coordinator->timeout_ms / 1000, stragglers.text);
        end_job(coordinator, &ending, now_ms);
    } else if (coordinator->stop_status && coordinator->started && stragglers.dead) {
        struct ending ending = {(int)MIN(coordinator->stop_status, UINT8_MAX), ""};
        text_format(ending.reason, sizeof ending.reason,
                    "stopped without a checkpoint, for want of %s", stragglers.text);
        end_job(coordinator, &ending, now_ms);
    } else if (strcmp(stragglers.text, coordinator->waiting_for) != 0) {
        memcpy(coordinator->waiting_for, stragglers.text, sizeof stragglers.text);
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
    for (size_t i = 0; i < member_count(coordinator); i++) {
        const struct member_record *member = member_at(coordinator, i);
        all_told &= member->incarnation ? member->left && !member->holder : !awaits_latecomers;
    }
    return all_told || now_ms >= coordinator->ended_ms + LINGER_MS;
}
