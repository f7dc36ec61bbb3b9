/* Checks a model file's inputs, and works out what reading an example needs to know of them. */
#pragma once

#include "common/data/features/input.h"

struct input_binding {
    uint64_t seed;                         /* of its ids */
    uint32_t columns[CROSSED_COLUMNS_MAX]; /* their positions, which the feature schema sets */
    uint32_t raw;                          /* where its numbers are in a struct example */
    uint32_t first_joined;                 /* of all the sequences that must be as long as it */
};

struct group_layout {
    uint32_t first_slot; /* in `slot_inputs` */
    bool ragged;         /* a slot may hold any number of ids */
    bool valued;         /* and their values need not be 1 */
};

/* A zeroed one is empty. */
struct input_layout {
    struct input_binding *bindings; /* by input */
    struct group_layout *groups;
    uint32_t *slot_inputs; /* the input that fills each slot, group after group */
    size_t raw_numbers;
};

/* Fails unless the inputs fill every slot, number and label of a batch exactly once, so they may
 * come from a damaged file. A number that lacks statistics gets ones that change nothing. Call
 * input_layout_close() afterwards, also on failure. */
bool input_layout_init(struct input_layout *layout, struct inputs *inputs, struct error *error);
void input_layout_close(struct input_layout *layout);
