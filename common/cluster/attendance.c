#include "common/cluster/attendance.h"

#include "common/base/text.h"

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
    if (attendance->start.slices && !attendance->started) {
        beat->start = position_write(&attendance->start, &out->start);
    }
    beat->started = attendance->started;
    beat->leaving = attendance->ended;
    beat->loading = attendance->loading;
    if (attendance->host) {
        beat->host = (char *)attendance->host;
        beat->kernels = (char *)attendance->kernels;
        beat->gauges = (double *)attendance->gauges;
        beat->n_gauges = GAUGES;
    }
    if (attendance->terms) {
        beat->trainers = (uint32_t)job->trainers;
        write_terms(attendance->terms, out);
        beat->tally = job->mode == MODE_SYNC ? NULL : tally_write(&attendance->tally, &out->tally);
    }
    out->totals = totals_write(&attendance->own_totals);
    beat->totals = &out->totals;
    beat->trained = attendance->trained && tally_is_delivered(&attendance->tally);
    out->ending = ending_write(&attendance->ending);
    beat->ending = attendance->ends_job ? &out->ending : NULL;
    return beat;
}

static void take_start(struct attendance *attendance, const Sounder__View *view)
{
    const struct job *job = attendance->job;
    struct position *start = &attendance->start;
    position_read(start, view->start);
    attendance->started = true;
    attendance->replaces = view->replaces;
    attendance->loading = false;
    if (view->standing) {
        struct shard trainer = {attendance->id, (uint32_t)job->trainers};
        attendance->tally.trainer = attendance->id;
        attendance->tally.incarnation = attendance->incarnation;
        tally_open(&attendance->tally,
                   shard_range(trainer, start->slices ? start->slices : job->slices), start,
                   view->standing->settled);
    }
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
    if (view->start && !attendance->started) {
        take_start(attendance, view);
    }
    uint64_t delivered = attendance->tally.batches.first;
    *answer = false;
    if (view->standing && attendance->started &&
        !tally_read(&attendance->tally, view->standing, answer, error)) {
        return false;
    }
    *answer |= (attendance->trained && attendance->tally.batches.first != delivered) ||
               (view->ending && !attendance->ended);
    if (view->admitted && !attendance->generation) {
        attendance->generation = view->generation;
    }

    if (view->stop_status) {
        attendance->stop_status = (int)MIN(view->stop_status, UINT8_MAX);
    }

    attendance->share_trained |= view->trained;
    attendance->all_trained |= view->all_trained;
    if (view->started) {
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
