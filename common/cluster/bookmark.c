#include "common/cluster/bookmark.h"

#include <string.h>

void bookmark_init(struct bookmark *bookmark, struct range slices, const struct position *start,
                   uint64_t first)
{
    bookmark->slices = slices;
    bookmark->begun = first;
    bookmark->applied = first;
    for (size_t slice = slices.begin; slice < slices.end; slice++) {
        bookmark->applied_marks[slice - slices.begin] = position_mark(start, slice);
    }
    bookmark_settle(bookmark);
}

void bookmark_close(struct bookmark *bookmark)
{
    free(bookmark->flights.items);
}

bool bookmark_begin(struct bookmark *bookmark, uint64_t number, struct flight flight,
                    struct error *error)
{
    for (; bookmark->begun <= number; bookmark->begun++) {
        if (!ARRAY_PUSH(&bookmark->flights, (struct flight){0}, error)) {
            return false;
        }
    }
    bookmark->flights.items[number - bookmark->applied] = flight;
    return true;
}

void bookmark_reach_epoch(struct bookmark *bookmark, uint64_t epoch)
{
    for (size_t i = 0; i < bookmark->slices.end - bookmark->slices.begin; i++) {
        struct mark *mark = &bookmark->applied_marks[i];
        if (mark->epoch < epoch) {
            *mark = (struct mark){epoch, 0, mark->batches, mark->examples, mark->bad_lines};
        }
    }
}

void bookmark_apply(struct bookmark *bookmark, uint64_t number)
{
    struct flight *flights = bookmark->flights.items;
    flights[number - bookmark->applied].applied = true;
    size_t landed = 0;
    for (; landed < bookmark->flights.count && flights[landed].applied; landed++) {
        const struct flight *flight = &flights[landed];
        struct mark *mark = &bookmark->applied_marks[flight->slice - bookmark->slices.begin];
        bookmark_reach_epoch(bookmark, flight->epoch);
        *mark = (struct mark){flight->epoch + flight->dry, flight->dry ? 0 : flight->round + 1,
                              mark->batches + 1, mark->examples + flight->examples,
                              mark->bad_lines + flight->bad_lines};
    }
    bookmark->applied += landed;
    bookmark->flights.count -= landed;
    memmove(flights, flights + landed, bookmark->flights.count * sizeof *flights);
}

void bookmark_settle(struct bookmark *bookmark)
{
    bookmark->settled = bookmark->applied;
    memcpy(bookmark->marks, bookmark->applied_marks,
           (bookmark->slices.end - bookmark->slices.begin) * sizeof(struct mark));
}
