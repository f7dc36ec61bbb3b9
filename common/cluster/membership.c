#include "common/cluster/membership.h"

#include "common/base/text.h"

Sounder__Ending ending_write(const struct ending *ending)
{
    Sounder__Ending message = SOUNDER__ENDING__INIT;
    message.exit_status = (uint32_t)ending->exit_status;
    message.reason = (char *)ending->reason;
    return message;
}

static void write_signature(const struct config_signature *signature, struct heartbeat_message *out)
{
    out->message.terms = out->entry_list;
    out->message.n_terms = signature->count;
    for (size_t i = 0; i < signature->count; i++) {
        out->entry_list[i] = &out->signature[i];
        sounder__term__init(&out->signature[i]);
        out->signature[i].name = (char *)signature->items[i].name;
        out->signature[i].value = (char *)signature->items[i].value;
    }
}

static void write_handover_news(const struct membership *membership, struct heartbeat_message *out)
{
    Sounder__HandoverTerms *terms = &out->handover_terms;
    sounder__handover_terms__init(terms);
    terms->min_trainers =
        (uint32_t)MIN(membership->cluster->min_trainers, membership->cluster->trainers);
    terms->rejoin_ms = (uint64_t)(membership->cluster->rejoin_s * 1000);
    terms->saves = membership->saves;
    terms->takes_ranks = membership->takes_ranks;
    out->message.handover_terms = terms;
    out->message.assignment = membership->assignment.number;
    out->message.rests_for = membership->rests_for;
    out->message.lacks_position = membership->lacks_position;
}

const Sounder__Beat *membership_write(const struct membership *membership,
                                      struct heartbeat_message *out)
{
    const struct cluster_settings *cluster = membership->cluster;
    Sounder__Beat *heartbeat = &out->message;
    sounder__beat__init(heartbeat);
    heartbeat->protocol = SOUNDER__PROTOCOL__PROTOCOL_VERSION;
    heartbeat->job_name = (char *)cluster->job_name;
    heartbeat->role = membership->role;
    heartbeat->id = membership->id;
    heartbeat->incarnation = membership->incarnation;
    heartbeat->servers = (uint32_t)cluster->endpoints.count;
    heartbeat->generation = membership->generation;
    heartbeat->stop_status = (uint32_t)membership->stop_status;
    heartbeat->recoveries = cluster->recoveries;
    if (membership->start.slices && !membership->started) {
        heartbeat->start = position_write(&membership->start, &out->start);
    }
    heartbeat->started = membership->started;
    heartbeat->leaving = membership->ended;
    heartbeat->loading = membership->loading;
    heartbeat->io_progress = membership->io_progress;
    heartbeat->blocked_in = (char *)membership->blocked.what;
    if (membership->host) {
        heartbeat->host = (char *)membership->host;
        heartbeat->kernels = (char *)membership->kernels;
        heartbeat->gauges = (double *)membership->gauges;
        heartbeat->n_gauges = GAUGES;
    }
    if (membership->signature) {
        heartbeat->trainers = (uint32_t)cluster->trainers;
        write_signature(membership->signature, out);
        write_handover_news(membership, out);
        heartbeat->tally = cluster->mode == MODE_SYNC
                               ? NULL
                               : trainer_progress_write(&membership->progress, &out->progress);
    }
    out->totals = totals_write(&membership->own_totals);
    heartbeat->totals = &out->totals;
    heartbeat->trained =
        membership->trained && trainer_progress_is_delivered(&membership->progress);
    out->ending = ending_write(&membership->ending);
    heartbeat->ending = membership->ends_job ? &out->ending : NULL;
    return heartbeat;
}

static void take_start(struct membership *membership, const Sounder__View *state)
{
    const struct cluster_settings *cluster = membership->cluster;
    struct position *start = &membership->start;
    position_read(start, state->start);
    membership->started = true;
    membership->replaces = state->replaces;
    membership->loading = false;
    if (state->standing) {
        uint64_t slices = start->slices ? start->slices : cluster->slices;
        membership->progress.trainer = membership->id;
        membership->progress.incarnation = membership->incarnation;
        membership->progress.assignment = membership->assignment.number;
        trainer_progress_open(&membership->progress,
                              assignment_slices(&membership->assignment, slices), start,
                              state->standing->settled);
    }
}

/* Returns whether it is a new one. */
static bool take_assignment(struct membership *membership, const Sounder__Assignment *message)
{
    const struct assignment *own = &membership->assignment;
    membership->next_assignment = (struct assignment){.number = message->number,
                                                      .rank = {message->rank, message->ranks},
                                                      .hands_over = message->hands_over,
                                                      .only_saves = message->only_saves};
    membership->reassigned = message->number != own->number || message->ranks != own->rank.count;
    return membership->reassigned;
}

bool membership_read(struct membership *membership, const Sounder__View *state, bool *answer,
                     struct error *error)
{
    /* Pserver 0 must make way even if it never heard of the generation that has ended. */
    bool superseded = membership->generation && state->generation != membership->generation;
    if ((superseded && !state->ending) || (membership_coordinates(membership) && state->outdated)) {
        membership->outdated = true;
        return true;
    }
    if (state->assignment && !state->ending && take_assignment(membership, state->assignment)) {
        return true;
    }
    if (state->start && !membership->started) {
        take_start(membership, state);
    }
    uint64_t delivered = membership->progress.batches.first;
    *answer = false;
    if (state->standing && membership->started) {
        TRY(trainer_progress_read(&membership->progress, state->standing, answer, error));
    }
    *answer |= membership->trained && membership->progress.batches.first != delivered;
    *answer |= state->ending && !membership->ended;
    if (state->admitted && !membership->generation) {
        membership->generation = state->generation;
        /* The start waits for each pserver's echo. */
        *answer |= state->generation && membership->role == SOUNDER__ROLE__ROLE_SERVER;
    }

    if (state->stop_status) {
        membership->stop_status = (int)MIN(state->stop_status, UINT8_MAX);
        text_format(membership->stop_reason, sizeof membership->stop_reason, "%s",
                    state->stop_reason);
    }
    membership->handover = state->handover;
    membership->can_save = state->can_save;

    membership->share_trained |= state->trained;
    membership->all_trained |= state->all_trained;
    if (state->started) {
        membership->totals = totals_read(state->totals);
    }
    if (state->ending && !membership->ends_job) {
        membership->ending.exit_status = (int)state->ending->exit_status;
        text_format(membership->ending.reason, sizeof membership->ending.reason, "%s",
                    state->ending->reason);
    }
    membership->ended |= state->ending != NULL;
    return true;
}
