#include "common/cluster/offset_tracker.h"

#include <string.h>

void offset_tracker_init(struct offset_tracker *offsets, struct range slices,
                         const struct position *start, uint64_t first)
{
    offsets->slices = slices;
    offsets->begun = first;
    offsets->applied = first;
    for (size_t slice = slices.begin; slice < slices.end; slice++) {
        offsets->applied_offsets[slice - slices.begin] = position_offset(start, slice);
    }
    offset_tracker_settle(offsets);
}

void offset_tracker_close(struct offset_tracker *offsets)
{
    free(offsets->in_flight.items);
}

bool offset_tracker_begin(struct offset_tracker *offsets, uint64_t number,
                          struct in_flight_batch in_flight, struct error *error)
{
    for (; offsets->begun <= number; offsets->begun++) {
        TRY(ARRAY_PUSH(&offsets->in_flight, (struct in_flight_batch){0}, error));
    }
    offsets->in_flight.items[number - offsets->applied] = in_flight;
    return true;
}

void offset_tracker_reach_epoch(struct offset_tracker *offsets, uint64_t epoch)
{
    for (size_t i = 0; i < offsets->slices.end - offsets->slices.begin; i++) {
        struct data_offset *offset = &offsets->applied_offsets[i];
        if (offset->epoch < epoch) {
            *offset = (struct data_offset){epoch, 0, offset->batches, offset->examples,
                                           offset->bad_lines};
        }
    }
}

void offset_tracker_apply(struct offset_tracker *offsets, uint64_t number)
{
    struct in_flight_batch *in_flight = offsets->in_flight.items;
    in_flight[number - offsets->applied].applied = true;
    size_t landed = 0;
    for (; landed < offsets->in_flight.count && in_flight[landed].applied; landed++) {
        const struct in_flight_batch *batch = &in_flight[landed];
        struct data_offset *offset =
            &offsets->applied_offsets[batch->slice - offsets->slices.begin];
        offset_tracker_reach_epoch(offsets, batch->epoch);
        *offset = (struct data_offset){batch->epoch + batch->end_of_epoch,
                                       batch->end_of_epoch ? 0 : batch->round + 1,
                                       offset->batches + 1, offset->examples + batch->examples,
                                       offset->bad_lines + batch->bad_lines};
    }
    offsets->applied += landed;
    offsets->in_flight.count -= landed;
    memmove(in_flight, in_flight + landed, offsets->in_flight.count * sizeof *in_flight);
}

void offset_tracker_settle(struct offset_tracker *offsets)
{
    offsets->settled = offsets->applied;
    memcpy(offsets->offsets, offsets->applied_offsets,
           (offsets->slices.end - offsets->slices.begin) * sizeof(struct data_offset));
}
