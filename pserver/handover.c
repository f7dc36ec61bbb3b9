/* A handover keeps the generation, and so the pservers' weights. The coordinator waits until the
 * trainers are at rest, and ranks them anew. Each then drops its session, and starts one under the
 * new assignment. Pservers refuse requests from an older one, which fences off a trainer that was
 * wrongly taken for lost.
 *
 * Outside sync mode the job's progress has every slice's offset. In sync mode the job starts again
 * where its new chief remembers it. So trainers keep their order, and those that come back go last:
 * the chief is always the one that has been with the job for longest. */
#include "pserver/handover.h"

#include "pserver/members.h"

void handover_init(struct coordinator *coordinator)
{
    for (uint32_t t = 0; t < TRAINERS_MAX; t++) {
        coordinator->trainers[t].rank = t;
        coordinator->ranking.trainer_of[t] = t;
    }
}

bool handover_take_terms(struct coordinator *coordinator, const Sounder__Beat *heartbeat,
                         bool first, struct error *error)
{
    const Sounder__HandoverTerms *given = heartbeat->handover_terms;
    struct handover_terms *terms = &coordinator->ranking.terms;
    uint32_t min_trainers =
        given && given->min_trainers ? given->min_trainers : heartbeat->trainers;
    if (first) {
        *terms = (struct handover_terms){.min_trainers = min_trainers,
                                         .rejoin_ms = given ? given->rejoin_ms : 0,
                                         .saves = given && given->saves,
                                         .takes_ranks = given && given->takes_ranks};
    }
    if (min_trainers != terms->min_trainers && !heartbeat->ending) {
        return FAIL(error, STATUS_REFUSED,
                    "--min-trainers is %u for this trainer, but %u for the rest of the job",
                    min_trainers, terms->min_trainers);
    }
    return true;
}

bool handover_is_elastic(const struct coordinator *coordinator)
{
    const struct handover_terms *terms = &coordinator->ranking.terms;
    return terms->takes_ranks && terms->min_trainers < coordinator->trainer_count;
}

static bool is_answering(const struct member_record *member, uint64_t now_ms)
{
    return member->holder && !member->left && now_ms < member->heard_ms + LATE_MS;
}

/* A trainer sends no heartbeat while it sets up for a new assignment, so then it has longer. */
static bool is_overdue(const struct coordinator *coordinator, const struct member_record *member,
                       uint64_t now_ms)
{
    uint64_t least_ms = is_at_work(coordinator, member) ? LATE_MS : lease_ms(coordinator);
    uint64_t allowed_ms = MAX(coordinator->ranking.terms.rejoin_ms, least_ms);
    return now_ms >=
           silent_since_ms(coordinator, member) + MIN(allowed_ms, coordinator->timeout_ms);
}

/* The trainers of the next assignment, by rank. */
struct lineup {
    uint32_t trainers[TRAINERS_MAX];
    uint32_t count;
    uint32_t newcomers;
};

/* Unless it must be `answering`, a trainer keeps its place until it is overdue. */
static void line_up(const struct coordinator *coordinator, bool answering, uint64_t now_ms,
                    struct lineup *lineup)
{
    lineup->count = 0;
    lineup->newcomers = 0;
    for (uint32_t rank = 0; rank < rank_count(coordinator); rank++) {
        const struct member_record *member = trainer_of_rank(coordinator, rank);
        bool stays =
            answering ? is_answering(member, now_ms) : !is_overdue(coordinator, member, now_ms);
        if (stays && !member->lost) {
            lineup->trainers[lineup->count++] = coordinator->ranking.trainer_of[rank];
        }
    }
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        const struct member_record *member = &coordinator->trainers[t];
        if (!has_part(member) && is_answering(member, now_ms)) {
            lineup->trainers[lineup->count++] = t;
            lineup->newcomers++;
        }
    }
}

static void explain(struct coordinator *coordinator)
{
    struct ranking *ranking = &coordinator->ranking;
    text_format(ranking->reason, sizeof ranking->reason, "%s %u of %u trainers, led by %s",
                ranking->only_saves ? "the job is saved by" : "the slices pass to", ranking->ranks,
                coordinator->trainer_count, name_of(coordinator, chief_of(coordinator)).text);
    const char *separator = "; lost: trainer ";
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        if (coordinator->trainers[t].rank == NO_RANK) {
            text_append(ranking->reason, sizeof ranking->reason, "%s%u", separator, t);
            separator = ", ";
        }
    }
}

/* Each call has its own number, so that a rest for one that was called off counts for no other. */
static void call_handover(struct coordinator *coordinator, bool wanted)
{
    struct ranking *ranking = &coordinator->ranking;
    if (wanted != (ranking->handover != 0)) {
        ranking->handover = wanted ? UINT64_MAX - ranking->handovers_called++ : 0;
        coordinator->job_progress.handover = coordinator->tracks_progress ? ranking->handover : 0;
        coordinator->version++;
    }
}

static void assign(struct coordinator *coordinator, const struct lineup *lineup)
{
    struct ranking *ranking = &coordinator->ranking;
    ranking->hands_over = has_weights(coordinator);
    ranking->number++;
    ranking->ranks = lineup->count;
    call_handover(coordinator, false);
    for (uint32_t t = 0; t < coordinator->trainer_count; t++) {
        struct member_record *member = &coordinator->trainers[t];
        totals_add_traffic(&coordinator->retired, &member->totals);
        member->totals = (struct totals){0};
        member->rank = NO_RANK;
        member->lost = member->loading = member->replaced = member->trained = false;
    }
    for (uint32_t rank = 0; rank < lineup->count; rank++) {
        ranking->trainer_of[rank] = lineup->trainers[rank];
        coordinator->trainers[lineup->trainers[rank]].rank = rank;
    }
    explain(coordinator);

    if (coordinator->tracks_progress && coordinator->started) {
        job_progress_reassign(&coordinator->job_progress, lineup->count);
    } else {
        coordinator->started = false;
        coordinator->training_ms = 0;
    }
    coordinator->all_trained = false;
    coordinator->version++;
}

/* Returns whether any trainer with a rank is lost. */
static bool find_lost(struct coordinator *coordinator, uint64_t now_ms)
{
    bool any = false;
    for (uint32_t rank = 0; rank < rank_count(coordinator); rank++) {
        struct member_record *member =
            &coordinator->trainers[coordinator->ranking.trainer_of[rank]];
        member->lost |= is_needed(coordinator, member) && is_overdue(coordinator, member, now_ms);
        any |= member->lost;
    }
    return any;
}

/* No round can end without a trainer that has slices, so the loss of one is rest enough. */
static bool is_sync_at_rest(const struct coordinator *coordinator)
{
    const struct member_record *chief = chief_of(coordinator);
    bool at_rest = chief->trained || chief->rests_for == coordinator->ranking.handover;
    for (uint32_t rank = 0; rank < rank_count(coordinator); rank++) {
        struct range owned =
            shard_range((struct shard){rank, rank_count(coordinator)}, coordinator->start.slices);
        at_rest |= trainer_of_rank(coordinator, rank)->lost && owned.begin < owned.end;
    }
    return at_rest;
}

static bool is_at_rest(const struct coordinator *coordinator)
{
    const struct job_progress *progress = &coordinator->job_progress;
    if (!coordinator->started) {
        return true;
    }
    if (!coordinator->tracks_progress) {
        return is_sync_at_rest(coordinator);
    }
    return progress->at_rest && progress->pause == coordinator->ranking.handover;
}

static bool are_servers_here(const struct coordinator *coordinator)
{
    bool here = true;
    for (uint32_t i = 0; i < coordinator->server_count; i++) {
        here &= coordinator->servers[i].holder != NULL;
    }
    return here;
}

void handover_tick(struct coordinator *coordinator, uint64_t now_ms)
{
    if (!handover_is_elastic(coordinator) || coordinator->stop_status ||
        !are_servers_here(coordinator)) {
        call_handover(coordinator, false);
        return;
    }
    bool has_lost = find_lost(coordinator, now_ms);
    struct lineup lineup;
    line_up(coordinator, false, now_ms, &lineup);
    bool has_work = coordinator->started && !coordinator->all_trained;
    bool wanted = (has_lost || (lineup.newcomers > 0 && has_work)) &&
                  lineup.count >= coordinator->ranking.terms.min_trainers;
    if (wanted && coordinator->all_joined && !has_weights(coordinator)) {
        /* The pservers may be part way through a restore. */
        coordinator->outdated = true;
        coordinator->version++;
        return;
    }
    call_handover(coordinator, wanted);
    if (wanted && is_at_rest(coordinator)) {
        assign(coordinator, &lineup);
    }
}

/* Outside sync mode it needs no other trainer for a save. */
static bool can_chief_save(const struct coordinator *coordinator, uint64_t now_ms)
{
    const struct member_record *chief = chief_of(coordinator);
    return coordinator->tracks_progress && has_part(chief) && is_answering(chief, now_ms);
}

bool handover_can_save(const struct coordinator *coordinator, uint64_t now_ms)
{
    const struct ranking *ranking = &coordinator->ranking;
    if (!ranking->terms.saves || !has_weights(coordinator) || ranking->only_saves) {
        return false;
    }
    struct lineup lineup;
    line_up(coordinator, true, now_ms, &lineup);
    return can_chief_save(coordinator, now_ms) || (ranking->terms.takes_ranks && lineup.count > 0);
}

void handover_to_save(struct coordinator *coordinator, uint64_t now_ms)
{
    call_handover(coordinator, false);
    if (!can_chief_save(coordinator, now_ms)) {
        struct lineup lineup;
        line_up(coordinator, true, now_ms, &lineup);
        coordinator->ranking.only_saves = true;
        assign(coordinator, &lineup);
    }
}

Sounder__Assignment *handover_write_assignment(const struct coordinator *coordinator,
                                               const struct member_record *member,
                                               Sounder__Assignment *out)
{
    const struct ranking *ranking = &coordinator->ranking;
    if (!is_trainer(coordinator, member) || !ranking->terms.takes_ranks) {
        return NULL;
    }
    sounder__assignment__init(out);
    out->number = ranking->number;
    out->hands_over = ranking->hands_over;
    out->only_saves = ranking->only_saves;
    out->reason = "the job has gone on without this trainer, which stands by for a share";
    if (has_part(member)) {
        out->rank = member->rank;
        out->ranks = rank_count(coordinator);
        out->reason = ranking->number ? (char *)ranking->reason : "the job starts over";
    }
    return out;
}
