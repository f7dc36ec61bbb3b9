#include "common/cluster/attendance.h"

#include "common/base/text.h"

Sounder__Totals totals_write(const struct totals *totals)
{
    Sounder__Totals message = SOUNDER__TOTALS__INIT;
    message.pushes = totals->pushes;
    message.bytes_sent = totals->bytes_sent;
    message.bytes_received = totals->bytes_received;
    message.staleness_max = totals->staleness_max;
    message.recoveries = totals->recoveries;
    return message;
}

struct totals totals_read(const Sounder__Totals *message)
{
    return (struct totals){message->pushes, message->bytes_sent, message->bytes_received,
                           message->staleness_max, message->recoveries};
}

Sounder__Position position_write(const struct position *position)
{
    Sounder__Position message = SOUNDER__POSITION__INIT;
    message.steps = position->steps;
    message.examples = position->examples;
    message.epoch = position->epoch;
    message.round = position->round;
    message.slices = position->slices;
    return message;
}

struct position position_read(const Sounder__Position *message)
{
    return (struct position){message->steps, message->examples, message->epoch, message->round,
                             MIN(message->slices, SLICES_MAX)};
}

Sounder__Ending ending_write(const struct ending *ending)
{
    Sounder__Ending message = SOUNDER__ENDING__INIT;
    message.exit_status = (uint32_t)ending->exit_status;
    message.reason = (char *)ending->reason;
    return message;
}

static void write_terms(const struct terms *terms, struct beat_message *out)
{
    out->message.terms = out->term_list;
    out->message.n_terms = terms->count;
    for (size_t i = 0; i < terms->count; i++) {
        out->term_list[i] = &out->terms[i];
        sounder__term__init(&out->terms[i]);
        out->terms[i].name = (char *)terms->items[i].name;
        out->terms[i].value = (char *)terms->items[i].value;
    }
}

const Sounder__Beat *attendance_write(const struct attendance *attendance, struct beat_message *out)
{
    const struct job *job = attendance->job;
    Sounder__Beat *beat = &out->message;
    sounder__beat__init(beat);
    beat->protocol = SOUNDER__PROTOCOL__PROTOCOL_VERSION;
    beat->job_name = (char *)job->job_name;
    beat->role = attendance->role;
    beat->id = attendance->id;
    beat->incarnation = attendance->incarnation;
    beat->servers = (uint32_t)job->endpoints.count;
    beat->generation = attendance->generation;
    beat->stop_status = (uint32_t)attendance->stop_status;
    beat->recoveries = job->recoveries;
    out->start = position_write(&attendance->start);
    beat->start = attendance->start.slices && !attendance->started ? &out->start : NULL;
    beat->leaving = attendance->ended;
    beat->loading = attendance->loading;
    if (attendance->terms) {
        beat->trainers = (uint32_t)job->trainers;
        write_terms(attendance->terms, out);
        beat->tally = job->mode == MODE_SYNC ? NULL : tally_write(&attendance->tally, &out->tally);
    }
    out->totals = totals_write(&attendance->own_totals);
    beat->totals =
        attendance->trained && tally_is_settled(&attendance->tally) ? &out->totals : NULL;
    out->ending = ending_write(&attendance->ending);
    beat->ending = attendance->ends_job ? &out->ending : NULL;
    return beat;
}

bool attendance_read(struct attendance *attendance, const Sounder__View *view, bool *answer,
                     struct error *error)
{
    /* Pserver 0 must make way even if it never heard of the generation that has ended. */
    bool coordinates = attendance->role == SOUNDER__ROLE__ROLE_SERVER && attendance->id == 0;
    bool superseded = attendance->generation && view->generation != attendance->generation;
    if ((superseded && !view->ending) || (coordinates && view->outdated)) {
        attendance->outdated = true;
        return true;
    }
    bool moved = false;
    if (view->standing && !tally_read(&attendance->tally, view->standing, &moved, error)) {
        return false;
    }
    *answer = (moved && attendance->trained) || (view->ending && !attendance->ended);
    if (view->admitted && !attendance->generation) {
        attendance->generation = view->generation;
    }
    if (view->start) {
        attendance->start = position_read(view->start);
    }
    if (view->stop_status) {
        attendance->stop_status = (int)MIN(view->stop_status, UINT8_MAX);
    }
    attendance->started |= view->admitted && view->started;
    attendance->share_trained |= view->trained;
    if (view->totals) {
        attendance->all_trained = true;
        attendance->totals = totals_read(view->totals);
    }
    if (view->ending && !attendance->ends_job) {
        attendance->ending.exit_status = (int)view->ending->exit_status;
        text_format(attendance->ending.reason, sizeof attendance->ending.reason, "%s",
                    view->ending->reason);
    }
    attendance->ended |= view->ending != NULL;
    return true;
}
