#include "pserver/job_status.h"

#include <math.h>
#include <string.h>

#include "common/base/json.h"
#include "pserver/members.h"

void job_status_record(struct coordinator *coordinator, struct member_record *member,
                       const Sounder__Beat *heartbeat)
{
    text_format(member->host, sizeof member->host, "%s", heartbeat->host);
    text_format(member->kernels, sizeof member->kernels, "%s", heartbeat->kernels);
    text_make_printable(member->host);
    text_make_printable(member->kernels);
    for (size_t i = 0; i < GAUGES; i++) {
        member->gauges[i] = i < heartbeat->n_gauges ? heartbeat->gauges[i] : NAN;
    }
    if (member == chief_of(coordinator) && !isnan(member->gauges[GAUGE_CHECKPOINT_TIME])) {
        coordinator->checkpoint_step = member->gauges[GAUGE_CHECKPOINT_STEP];
        coordinator->checkpoint_time = member->gauges[GAUGE_CHECKPOINT_TIME];
    }
}

static double gauge_of(const struct member_record *member, enum gauge gauge)
{
    return member->incarnation ? member->gauges[gauge] : NAN;
}

double job_status_gauge(const struct coordinator *coordinator, enum gauge gauge)
{
    switch (gauge) {
    case GAUGE_CHECKPOINT_STEP:
        return coordinator->checkpoint_step;
    case GAUGE_CHECKPOINT_TIME:
        return coordinator->checkpoint_time;
    default:
        return gauge_of(chief_of(coordinator), gauge);
    }
}

/* A pserver's name for its kernels is the start of a trainer's, which goes on with OpenBLAS's. A
 * program with a model of its own names none. */
void job_status_compare_kernels(const struct coordinator *coordinator, char *warning,
                                size_t capacity)
{
    const struct member_record *first = chief_of(coordinator);
    *warning = '\0';
    for (size_t i = member_count(coordinator);
         !coordinator->tracks_progress && !*warning && i-- > 0;) {
        const struct member_record *member = member_at(coordinator, i);
        bool trains = is_trainer(coordinator, member);
        if (*member->kernels && *first->kernels &&
            strncmp(member->kernels, first->kernels, strlen(member->kernels) + trains) != 0) {
            const char *advice = trains
                                     ? "the model's bits then depend on who computes which slice, "
                                       "so give all one --cpu-level and one kind of --device"
                                     : "a pserver's do not change the model, but a trainer on that "
                                       "host would: see --cpu-level";
            text_format(warning, capacity, "%s uses %s, and %s %s; %s",
                        name_of(coordinator, member).text, member->kernels,
                        name_of(coordinator, first).text, first->kernels, advice);
        }
    }
}

static const char *state_of(const struct coordinator *coordinator,
                            const struct member_record *member, uint64_t now_ms)
{
    if (!member->incarnation) {
        return "not started";
    }
    if (!has_part(member)) {
        return member->holder && now_ms < member->heard_ms + LATE_MS ? "standing by" : "lost";
    }
    if (member->trained) {
        return "finished";
    }
    if (!member->holder) {
        return "disconnected";
    }
    if (now_ms >= member->heard_ms + LATE_MS) {
        return "not answering";
    }
    if (member->loading) {
        return "loading";
    }
    return coordinator->started ? "running" : "joined";
}

static const char *state_of_job(const struct coordinator *coordinator)
{
    if (coordinator->ended) {
        return coordinator->ending.exit_status == EXIT_DONE ? "done" : "ended";
    }
    if (coordinator->outdated) {
        return "recovering";
    }
    if (coordinator->all_trained) {
        return "finishing";
    }
    return coordinator->started ? "training" : "starting";
}

static json_t *figure(double value)
{
    return value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value)
                                                         : json_figure(value);
}

static json_t *describe_member(const struct coordinator *coordinator,
                               const struct member_record *member, uint64_t now_ms)
{
    json_t *object = json_pack("{ssssssss}", "name", name_of(coordinator, member).text, "state",
                               state_of(coordinator, member, now_ms), "host", member->host,
                               "kernels", member->kernels);
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        if (!isnan(gauge_of(member, gauge))) {
            json_object_set_new(object, GAUGE_NAMES[gauge].key, figure(member->gauges[gauge]));
        }
    }
    return object;
}

json_t *job_status_describe(const struct coordinator *coordinator, uint64_t now_ms)
{
    json_t *status = json_pack(
        "{ssss?ssss?ss?sI}", "job", coordinator->job_name, "mode",
        signature_find(&coordinator->signature, "--mode"), "state", state_of_job(coordinator),
        "reason", coordinator->ended ? coordinator->ending.reason : NULL, "waiting_for",
        *coordinator->waiting_for ? coordinator->waiting_for : NULL, "recoveries",
        (json_int_t)coordinator->totals.recoveries);
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        if (GAUGE_NAMES[gauge].of_the_job) {
            json_object_set_new(status, GAUGE_NAMES[gauge].key,
                                figure(job_status_gauge(coordinator, gauge)));
        }
    }
    for (enum gauge gauge = GAUGE_GRADIENT_STALENESS_MEDIAN; gauge <= GAUGE_GRADIENT_STALENESS_MAX;
         gauge++) {
        json_object_set_new(status, GAUGE_NAMES[gauge].key,
                            figure(gauge_of(coordinator->servers, gauge)));
    }
    json_object_set_new(status, "chief",
                        json_string(name_of(coordinator, chief_of(coordinator)).text));
    json_t *members = json_array();
    double rows = 0;
    for (size_t i = 0; i < member_count(coordinator); i++) {
        const struct member_record *member = member_at(coordinator, i);
        json_array_append_new(members, describe_member(coordinator, member, now_ms));
        rows += fmin(fmax(member->gauges[GAUGE_ROWS], 0), 0x1p53);
    }
    json_object_set_new(status, "rows", json_integer((json_int_t)rows));
    json_object_set_new(status, "members", members);
    return status;
}
