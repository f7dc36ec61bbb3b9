/* Positions and totals on the wire. */
#pragma once

#include "common/checkpoint/position.h"
#include "proto/sounder.pb-c.h"

/* A data offset travels as its numbers, in order. */
enum {
    OFFSET_NUMBERS = sizeof(struct data_offset) / sizeof(uint64_t)
};

Sounder__Totals totals_write(const struct totals *from);
struct totals totals_read(const Sounder__Totals *from);

/* A message with room for its parts. It points into itself and at the position. */
struct position_message {
    Sounder__Position message;
    Sounder__Totals totals;
};

Sounder__Position *position_write(const struct position *from, struct position_message *out);
void position_read(struct position *to, const Sounder__Position *from);
