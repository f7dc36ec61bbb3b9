#include "common/cluster/position_wire.h"

#include "common/base/array.h"
#include "common/base/intern.h"

Sounder__Totals totals_write(const struct totals *totals)
{
    Sounder__Totals message = SOUNDER__TOTALS__INIT;
    message.pushes = totals->pushes;
    message.bytes_sent = totals->bytes_sent;
    message.bytes_received = totals->bytes_received;
    message.staleness_max = totals->staleness_max;
    message.recoveries = totals->recoveries;
    message.repeated_batches = totals->repeated_batches;
    return message;
}

struct totals totals_read(const Sounder__Totals *message)
{
    if (!message) {
        return (struct totals){0};
    }
    return (struct totals){.pushes = message->pushes,
                           .bytes_sent = message->bytes_sent,
                           .bytes_received = message->bytes_received,
                           .staleness_max = message->staleness_max,
                           .recoveries = message->recoveries,
                           .repeated_batches = message->repeated_batches};
}

Sounder__Position *position_write(const struct position *position, struct position_message *out)
{
    Sounder__Position *message = &out->message;
    sounder__position__init(message);
    message->steps = position->steps;
    message->examples = position->examples;
    message->epoch = position->epoch;
    message->round = position->round;
    message->slices = position->slices;
    message->marks = (uint64_t *)position->offsets;
    message->n_marks = position->offset_count * OFFSET_NUMBERS;
    message->seconds = position->seconds;
    message->loss = position->loss;
    message->bad_lines = position->bad_lines;
    message->total_steps = position->total_steps;
    message->earlier_steps = position->earlier_steps;
    message->earlier_examples = position->earlier_examples;
    message->source_id = position->source_id;
    message->layout = position->features ? (char *)position->features : message->layout;
    out->totals = totals_write(&position->totals);
    message->totals = &out->totals;
    return message;
}

void position_read(struct position *position, const Sounder__Position *message)
{
    position->steps = message->steps;
    position->examples = message->examples;
    position->epoch = message->epoch;
    position->round = message->round;
    position->slices = MIN(message->slices, SLICES_MAX);
    position->seconds = message->seconds;
    position->loss = message->loss;
    position->bad_lines = message->bad_lines;
    position->total_steps = message->total_steps;
    position->earlier_steps = message->earlier_steps;
    position->earlier_examples = message->earlier_examples;
    position->source_id = message->source_id;
    position->features = intern(message->layout);
    position->totals = totals_read(message->totals);
    position->offset_count = MIN(message->n_marks / OFFSET_NUMBERS, SLICES_MAX);
    array_copy(position->offsets, 0, message->marks, position->offset_count,
               sizeof(struct data_offset));
}
