#include "common/cluster/offset_tracker.h"

#include <assert.h>
#include <string.h>

void offset_tracker_init(struct offset_tracker *tracker, struct range slices,
                         const struct position *start, uint64_t first)
{
    tracker->slices = slices;
    tracker->begun = first;
    tracker->applied = first;
    for (size_t slice = slices.begin; slice < slices.end; slice++) {
        tracker->applied_offsets[slice - slices.begin] = position_offset(start, slice);
    }
    offset_tracker_settle(tracker);
}

void offset_tracker_close(struct offset_tracker *tracker)
{
    free(tracker->in_flight.items);
}

bool offset_tracker_begin(struct offset_tracker *tracker, uint64_t number,
                          struct in_flight_batch in_flight, struct error *error)
{
    assert(number >= tracker->applied);
    for (; tracker->begun <= number; tracker->begun++) {
        TRY(ARRAY_PUSH(&tracker->in_flight, (struct in_flight_batch){0}, error));
    }
    tracker->in_flight.items[number - tracker->applied] = in_flight;
    return true;
}

void offset_tracker_reach_epoch(struct offset_tracker *tracker, uint64_t epoch)
{
    for (size_t i = 0; i < tracker->slices.end - tracker->slices.begin; i++) {
        struct data_offset *offset = &tracker->applied_offsets[i];
        if (offset->epoch < epoch) {
            offset->epoch = epoch;
            offset->round = 0;
        }
    }
}

void offset_tracker_apply(struct offset_tracker *tracker, uint64_t number)
{
    assert(tracker->applied <= number && number < tracker->begun);
    struct in_flight_batch *in_flight = tracker->in_flight.items;
    in_flight[number - tracker->applied].applied = true;
    size_t passed = 0;
    for (; passed < tracker->in_flight.count && in_flight[passed].applied; passed++) {
        const struct in_flight_batch *batch = &in_flight[passed];
        struct data_offset *offset =
            &tracker->applied_offsets[batch->slice - tracker->slices.begin];
        offset_tracker_reach_epoch(tracker, batch->epoch);
        offset->epoch = batch->epoch + batch->end_of_epoch;
        offset->round = batch->end_of_epoch ? 0 : batch->round + 1;
        offset->batches++;
        offset->examples += batch->examples;
        offset->bad_lines += batch->bad_lines;
    }
    tracker->applied += passed;
    tracker->in_flight.count -= passed;
    memmove(in_flight, in_flight + passed, tracker->in_flight.count * sizeof *in_flight);
}

void offset_tracker_settle(struct offset_tracker *tracker)
{
    assert(tracker->applied + tracker->in_flight.count == tracker->begun);
    tracker->settled = tracker->applied;
    memcpy(tracker->offsets, tracker->applied_offsets,
           (tracker->slices.end - tracker->slices.begin) * sizeof(struct data_offset));
}
