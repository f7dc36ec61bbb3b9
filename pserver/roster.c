#include "pserver/roster.h"

#include <math.h>
#include <string.h>

#include "common/base/json.h"
#include "pserver/seats.h"

void roster_note(struct seat *seat, const Sounder__Beat *beat)
{
    text_format(seat->host, sizeof seat->host, "%s", beat->host);
    text_format(seat->kernels, sizeof seat->kernels, "%s", beat->kernels);
    text_make_printable(seat->host);
    text_make_printable(seat->kernels);
    for (size_t i = 0; i < GAUGES; i++) {
        seat->gauges[i] = i < beat->n_gauges ? beat->gauges[i] : NAN;
    }
}

/* A pserver's name for its kernels is the start of a trainer's, which goes on with OpenBLAS's. A
 * program with a model of its own names none. */
void roster_compare_kernels(const struct coordinator *coordinator, char *warning, size_t capacity)
{
    const struct seat *first = coordinator->trainers;
    *warning = '\0';
    for (size_t i = seat_count(coordinator); !coordinator->keeps_ledger && !*warning && i-- > 0;) {
        const struct seat *seat = seat_at(coordinator, i);
        bool trains = is_trainers(coordinator, seat);
        if (*seat->kernels && *first->kernels &&
            strncmp(seat->kernels, first->kernels, strlen(seat->kernels) + trains) != 0) {
            text_format(
                warning, capacity, "%s uses %s, and trainer 0 %s; %s",
                name_of(coordinator, seat).text, seat->kernels, first->kernels,
                trains
                    ? "the model's bits then depend on who computes which slice, so give all one "
                      "--cpu-level and one kind of --device"
                    : "a pserver's do not change the model, but a trainer on that host would: see "
                      "--cpu-level");
        }
    }
}

static const char *state_of(const struct coordinator *coordinator, const struct seat *seat,
                            uint64_t now_ms)
{
    return !seat->incarnation                   ? "not started"
           : seat->trained                      ? "finished"
           : !seat->holder                      ? "disconnected"
           : now_ms >= seat->heard_ms + LATE_MS ? "not answering"
           : seat->loading                      ? "loading"
           : coordinator->started               ? "running"
                                                : "joined";
}

static json_t *figure_of(const struct seat *seat, enum gauge gauge)
{
    double value = seat->incarnation ? seat->gauges[gauge] : NAN;
    return value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value)
                                                         : json_figure(value);
}

static json_t *describe_member(const struct coordinator *coordinator, const struct seat *seat,
                               uint64_t now_ms)
{
    json_t *member = json_pack("{ssssssss}", "name", name_of(coordinator, seat).text, "state",
                               state_of(coordinator, seat, now_ms), "host", seat->host, "kernels",
                               seat->kernels);
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        if (seat->incarnation && !isnan(seat->gauges[gauge])) {
            json_object_set_new(member, GAUGE_NAMES[gauge].key, figure_of(seat, gauge));
        }
    }
    return member;
}

json_t *roster_describe(const struct coordinator *coordinator, uint64_t now_ms)
{

    const char *state = coordinator->ended
                            ? (coordinator->ending.exit_status == EXIT_DONE ? "done" : "ended")
                        : coordinator->outdated    ? "recovering"
                        : coordinator->all_trained ? "finishing"
                        : coordinator->started     ? "training"
                                                   : "starting";
    json_t *status =
        json_pack("{ssss?ssss?ss?sI}", "job", coordinator->job_name, "mode",
                  terms_find(&coordinator->terms, "--mode"), "state", state, "reason",
                  coordinator->ended ? coordinator->ending.reason : NULL, "waiting_for",
                  *coordinator->waiting_for ? coordinator->waiting_for : NULL, "recoveries",
                  (json_int_t)coordinator->totals.recoveries);
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        if (GAUGE_NAMES[gauge].of_the_job) {
            json_object_set_new(status, GAUGE_NAMES[gauge].key,
                                figure_of(coordinator->trainers, gauge));
        }
    }
    json_t *members = json_array();
    double rows = 0;
    for (size_t i = 0; i < seat_count(coordinator); i++) {
        const struct seat *seat = seat_at(coordinator, i);
        json_array_append_new(members, describe_member(coordinator, seat, now_ms));
        rows += fmin(fmax(seat->gauges[GAUGE_ROWS], 0), 0x1p53);
    }
    json_object_set_new(status, "rows", json_integer((json_int_t)rows));
    json_object_set_new(status, "members", members);
    return status;
}
