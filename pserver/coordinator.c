/* A job has a fixed set of members, and at most one connection holds each member's id. A new
 * process takes an id only once the holder has gone, or has been silent for a whole lease.
 *
 * The processes that have all joined make one generation. When one is replaced, either the job's
 * progress has all that the successor needs (a trainer outside sync mode) and the job goes on, or
 * the generation ends and every member starts over from the last checkpoint. So no process trains
 * against a pserver that has lost its state. handover.c deals with a trainer that does not return.
 *
 * Heartbeats and cluster states hold whole states, so losing or repeating one does no harm. The
 * first ending stands, and coordinator_tick() makes one once a wait has lasted --peer-timeout.
 * tests/unit/simulation.h runs these rules against crashes and late messages. */
#include "pserver/coordinator.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "common/base/text.h"
#include "common/cluster/declaration.h"
#include "pserver/handover.h"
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
                                        .last_arrival_ms = now_ms,
                                        .checkpoint_step = NAN,
                                        .checkpoint_time = NAN};
    handover_init(coordinator);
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
    bool first =
        !coordinator->all_joined && !coordinator->ranking.number && !has_trainer(coordinator);
    if (heartbeat->trainers != coordinator->trainer_count &&
        (!first || coordinator->trainer_count_fixed)) {
        return FAIL(error, STATUS_REFUSED, "--trainers is %u for this trainer, but %u for the job",
                    heartbeat->trainers, coordinator->trainer_count);
    }
    if (first) {
        adopt_signature(coordinator, heartbeat);
    }
    TRY(handover_take_terms(coordinator, heartbeat, first, error));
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
    if (!has_part(member)) {
        return;
    }
    if (is_replaceable(coordinator, member)) {
        job_progress_replace(&coordinator->job_progress, member->rank);
        member->replaced = true;
        coordinator->retired.recoveries++;
    } else if (is_trainer(coordinator, member) && handover_is_elastic(coordinator) &&
               coordinator->started) {
        member->lost = true; /* so the others keep the job's place, and no step is lost */
        coordinator->retired.recoveries++;
    } else if (is_needed(coordinator, member)) {
        coordinator->outdated = !coordinator->ended;
        coordinator->version++;
    }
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
    bool ready = true;
    for (size_t i = 0; i < member_count(coordinator); i++) {
        const struct member_record *member = member_at(coordinator, i);
        present &= member->rank == NO_RANK || (member->holder && is_at_work(coordinator, member));
        /* A pserver turns the trainers away until it has heard of the generation. */
        ready &= !member->loading && (is_trainer(coordinator, member) || member->knows_generation);
    }
    if (!present || (coordinator->all_joined && !ready)) {
        return;
    }
    coordinator->all_joined = true;
    job_status_compare_kernels(coordinator, coordinator->warning, sizeof coordinator->warning);
    coordinator->started = ready;
    coordinator->started_ms = now_ms;
    coordinator->waiting_for[0] = '\0';
    coordinator->version++;
    if (coordinator->started && coordinator->tracks_progress) {
        job_progress_open(&coordinator->job_progress, rank_count(coordinator), &coordinator->start);
    }
}

static void check_progress(struct coordinator *coordinator, uint64_t now_ms)
{
    struct job_progress *progress = &coordinator->job_progress;
    bool trained = coordinator->started;
    for (uint32_t rank = 0; rank < rank_count(coordinator); rank++) {
        const struct member_record *member = trainer_of_rank(coordinator, rank);
        progress->records[rank].closed = member->trained;
        progress->records[rank].away =
            !member->holder || member->silent || !is_at_work(coordinator, member);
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
    bool is_chief = member == chief_of(coordinator);
    member->rests_for = heartbeat->rests_for;
    if (heartbeat->lacks_position) {
        coordinator->outdated = !coordinator->ended;
        coordinator->version++;
    }
    if (heartbeat->started && !member->trained) {
        coordinator->training_ms = now_ms - coordinator->started_ms;
    }
    if (!coordinator->started) {
        coordinator->tracks_progress = heartbeat->tally != NULL;
        if (heartbeat->start && is_chief) {
            position_read(&coordinator->start, heartbeat->start);
        }
        return true;
    }
    member->totals = totals_read(heartbeat->totals);
    if (heartbeat->tally && heartbeat->started && coordinator->tracks_progress &&
        !coordinator->ended) {
        TRY(job_progress_add_report(&coordinator->job_progress, member->rank, heartbeat->tally,
                                    error));
        if (is_chief) {
            coordinator->job_progress.pause_wanted = heartbeat->tally->pause_wanted;
        }
    }
    if (heartbeat->trained && !member->trained) {
        member->trained = true;
        coordinator->version++; /* the chief may have more steps to log */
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
    member->knows_generation = heartbeat->generation == coordinator->generation;
    member->assignment = heartbeat->assignment;
    member->recoveries = heartbeat->recoveries;
    job_status_record(coordinator, member, heartbeat);
    take_io_news(coordinator, member, heartbeat, now_ms);
    if (heartbeat->stop_status && !coordinator->stop_status && has_part(member)) {
        coordinator->stop_status = heartbeat->stop_status;
        coordinator->version++;
    }
    if (!is_at_work(coordinator, member)) {
        member->left = heartbeat->leaving || heartbeat->ending;
        return true;
    }
    member->left = heartbeat->leaving;
    member->loading = heartbeat->loading && !coordinator->started;
    member->started = heartbeat->started;
    take_ending(coordinator, member, heartbeat, now_ms);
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
    if (report->trainer >= coordinator->trainer_count) {
        return true;
    }
    /* A handover for the last save does not wait for the trainers to rest. */
    if (report->assignment < coordinator->ranking.number) {
        return FAIL(error, STATUS_UNAVAILABLE, "the trainers have a new assignment");
    }
    const struct member_record *member = &coordinator->trainers[report->trainer];
    bool current = is_replaceable(coordinator, member) &&
                   member->incarnation == report->incarnation &&
                   report->assignment == coordinator->ranking.number;
    return !current ||
           job_progress_add_report(&coordinator->job_progress, member->rank, report, error);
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
        version.granted =
            job_progress_granted(&coordinator->job_progress, connection->member->rank);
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
    state->stop_reason = (char *)coordinator->stop_reason;
    state->can_save = coordinator->can_save;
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
    if (!state->admitted) {
        return state;
    }
    const struct member_record *member = connection->member;
    state->assignment = handover_write_assignment(coordinator, member, &out->assignment);
    if (!state->started || !is_at_work(coordinator, member)) {
        return state;
    }

    state->handover = coordinator->ranking.handover;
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
        state->standing = job_progress_write(progress, member->rank, &out->progress);
        state->standing->slowest_trainer =
            coordinator->ranking.trainer_of[state->standing->slowest_trainer];
    }
    return state;
}

/* The job ends with this reason, at once or after the trainers that are left have saved it. */
static void give_up(struct coordinator *coordinator, const struct stragglers *stragglers,
                    uint64_t now_ms)
{
    struct ending ending = {EXIT_RETRY, ""};
    text_format(ending.reason, sizeof ending.reason,
                "gave up after %g s (--peer-timeout) waiting for %s",
                (double)coordinator->timeout_ms / 1000, stragglers->text);
    if (!coordinator->can_save || coordinator->stop_status) {
        end_job(coordinator, &ending, now_ms);
        return;
    }
    memcpy(coordinator->stop_reason, ending.reason, sizeof ending.reason);
    coordinator->stop_status = EXIT_RETRY;
    coordinator->gave_up_ms = now_ms;
    coordinator->waiting_for[0] = '\0';
    coordinator->version++;
    handover_to_save(coordinator, now_ms);
}

/* That save has a deadline too. */
static void await_last_save(struct coordinator *coordinator, uint64_t now_ms)
{
    if (now_ms >= MAX(coordinator->gave_up_ms, coordinator->io_progress_ms) +
                      coordinator->timeout_ms + lease_ms(coordinator)) {
        struct ending ending = {EXIT_RETRY, ""};
        text_format(ending.reason, sizeof ending.reason, "%s, and could not save",
                    coordinator->stop_reason);
        end_job(coordinator, &ending, now_ms);
    }
}

/* The job has been asked to stop, and its chief cannot save without the stragglers. */
static void stop_without(struct coordinator *coordinator, const struct stragglers *stragglers,
                         uint64_t now_ms)
{
    if (coordinator->can_save) {
        handover_to_save(coordinator, now_ms);
        return;
    }
    struct ending ending = {(int)MIN(coordinator->stop_status, UINT8_MAX), ""};
    text_format(ending.reason, sizeof ending.reason, "stopped without a checkpoint, for want of %s",
                stragglers->text);
    end_job(coordinator, &ending, now_ms);
}

static void follow_stragglers(struct coordinator *coordinator, struct stall stall, uint64_t now_ms)
{
    struct stragglers stragglers = stragglers_find(coordinator, stall, now_ms);
    coordinator->can_save = stragglers.are_trainers && handover_can_save(coordinator, now_ms);
    bool blocks_save = stragglers.dead || (coordinator->can_save && !coordinator->tracks_progress);
    /* A handover that has been called needs only a pause, whose deadline is a little later. */
    uint64_t timeout_ms =
        coordinator->timeout_ms + (coordinator->ranking.handover ? lease_ms(coordinator) : 0);
    if (now_ms >= stragglers.since_ms + timeout_ms) {
        give_up(coordinator, &stragglers, now_ms);
    } else if (coordinator->stop_status && has_weights(coordinator) && blocks_save) {
        stop_without(coordinator, &stragglers, now_ms);
    } else if (strcmp(stragglers.text, coordinator->waiting_for) != 0) {
        memcpy(coordinator->waiting_for, stragglers.text, sizeof stragglers.text);
        coordinator->version++;
    }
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
    handover_tick(coordinator, now_ms);
    if (*coordinator->stop_reason) {
        await_last_save(coordinator, now_ms);
    } else if (!coordinator->outdated) {
        /* A round of an older assignment may still be at the barrier. */
        stall.stalled &= coordinator->started;
        follow_stragglers(coordinator, stall, now_ms);
    }
    check_progress(coordinator, now_ms);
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
        bool told = member->incarnation ? member->left && !member->holder : !awaits_latecomers;
        all_told &= told || (member->rank == NO_RANK && !member->holder);
    }
    return all_told || now_ms >= coordinator->ended_ms + LINGER_MS;
}
